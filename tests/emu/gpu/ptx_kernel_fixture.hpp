// A fixture for tests that run a few lines of hand-written PTX on the virtual GPU.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tests/support/one_gpu.hpp"

namespace verbatim::gpu {

// Returns a kernel named "test" whose line 7 begins with `body`. In the body, %out points to 256 words of 64
// bits, and %thread is the thread's index. The body may use the registers %d0-7 (64 bits), %r0-7 (32 bits)
// and %p0-3 without declaring them.
inline std::string kernel_with(const std::string& body) {
  const std::string prologue = R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry test(.param .u64 out) {
.reg .b64 %out, %d<8>; .reg .b32 %thread, %r<8>; .reg .pred %p<4>;
ld.param.u64 %out, [out]; mov.u32 %thread, %tid.x;
)";
  return prologue + body + "\nret;\n}\n";
}

class PtxKernelFixture : public ::testing::Test, protected test::OneGpu {
 protected:
  static constexpr std::uint64_t kMaxEvents = 100'000;
  static constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

  // Launches one block, and runs the simulator until no event is left or kMaxEvents have run.
  void run_threads(std::uint32_t threads, const std::string& body) {
    const auto parameter = std::as_bytes(std::span(&output_, 1));
    kernel_end_ = context_.submit(
        RunKernel{.kernel = load_kernel(ptx::parse_module("test.ptx", kernel_with(body)), "test"),
                  .shape = {.block = {threads, 1, 1}},
                  .parameters = {parameter.begin(), parameter.end()}});
    scheduler_.run(kMaxEvents);
  }
  void run_one_thread(const std::string& body) { run_threads(1, body); }

  std::uint64_t output_word(std::size_t index) {
    std::uint64_t value = 0;
    EXPECT_TRUE(space_.load(output_ + kWordBytes * index, value));
    return value;
  }
  // Empty if there has been no fault.
  std::string fault_message() const { return context_.fault().value_or(Fault{}).message; }

  Address output_ = allocate(256 * kWordBytes);
  Marker kernel_end_;
};

}  // namespace verbatim::gpu
