// Treats the fuzzer's input as a PTX module, and runs each of its kernels briefly. The input may be rejected
// with ptx::Error, and a kernel may fault, but the simulator must not crash.
#include <cstring>

#include "tests/support/one_gpu.hpp"

namespace verbatim::fuzz {
namespace {

constexpr int kMaxEvents = 100;
constexpr std::uint64_t kMaxInstructions = 10'000;
constexpr std::uint64_t kBufferBytes = 4096;
// The block has one full warp and one partial warp.
constexpr gpu::Shape kLaunchShape{.block = {34, 1, 1}, .dynamic_shared = 64};

void run_kernel(const std::shared_ptr<const gpu::ptx::Module>& module, std::string_view name) {
  test::OneGpu fixture;
  const std::shared_ptr<gpu::Program> kernel = fixture.load_kernel(module, name);
  if (!fixture.context_.can_launch(*kernel, kLaunchShape)) return;
  // The first parameter points to valid memory, and the others are zero.
  const memory::Address buffer = fixture.allocate(kBufferBytes);
  std::vector<std::byte> parameters(kernel->parameter_bytes);
  if (parameters.size() >= sizeof buffer) std::memcpy(parameters.data(), &buffer, sizeof buffer);
  fixture.context_.submit(
      gpu::RunKernel{.program = kernel, .shape = kLaunchShape, .parameters = std::move(parameters)});
  for (int event = 0; event < kMaxEvents; ++event) {
    if (fixture.gpu_.counters().instructions >= kMaxInstructions) break;
    if (!fixture.scheduler_.run(1)) break;
  }
  // The analysis for a hang report must survive the input too.
  fixture.gpu_.stuck();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::shared_ptr<const gpu::ptx::Module> module =
      gpu::ptx::parse_module("fuzz.ptx", {data, data + size});
  for (const auto& [name, function] : module->functions) {
    if (function.kernel) run_kernel(module, name);
  }
  return 0;
} catch (const gpu::ptx::Error&) {
  return 0;
}

}  // namespace verbatim::fuzz
