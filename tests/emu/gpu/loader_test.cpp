// Tests the loader with unusual PTX that no compiler would write. PTX is untrusted input.
#include <gtest/gtest.h>
#include <pthread.h>

#include "tests/support/one_gpu.hpp"

namespace verbatim::gpu {
namespace {

// With a small stack, even a short chain of variables overflows the stack if the loader recurses.
void run_on_small_stack(std::function<void()> work) {
  constexpr std::size_t kStackBytes = 128 << 10;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, kStackBytes), 0);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

class UnusualPtx : public ::testing::Test, protected test::OneGpu {
 protected:
  Loader& load_text(const std::string& text) {
    loader_ = make_loader(ptx::parse_module("test.ptx", ".version 8.0\n" + text));
    return *loader_;
  }

  std::shared_ptr<Loader> loader_;
};

TEST_F(UnusualPtx, ALongChainOfPointersIsInitializedWithoutRecursion) {
  constexpr int kChainLength = 4000;
  std::string text;
  for (int index = 0; index < kChainLength; ++index)
    text += ".global .u64 v" + std::to_string(index) + " = v" + std::to_string(index + 1) + ";\n";
  Loader& loader = load_text(text + ".global .u64 v" + std::to_string(kChainLength) + " = 7;");
  Address pointer = 0;
  run_on_small_stack([&] { pointer = loader.address_of(loader.library().find("v0")); });
  for (int index = 0; index <= kChainLength; ++index) ASSERT_TRUE(space_.load(pointer, pointer));
  EXPECT_EQ(pointer, 7U);
}

TEST_F(UnusualPtx, AFailedInitializerLeavesNoVariableUninitialized) {
  Loader& loader = load_text(".global .u64 good = 7; .global .u64 bad[2] = {good, missing};");
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THROW(loader.address_of(loader.library().find("bad")), ptx::Error);
  std::uint64_t value = 0;
  ASSERT_TRUE(space_.load(loader.address_of(loader.library().find("good")), value));
  EXPECT_EQ(value, 7U);
}

// PTX calls "_" the sink: what is written to it is discarded. In the interpreter's array of registers, a
// 128-bit register takes two slots, and the slot after the sink's holds the frame pointer.
TEST_F(UnusualPtx, A128BitRegisterNamedLikeTheSinkOverwritesNoOtherRegister) {
  Loader& loader = load_text(R"(.func f() { .reg .b128 _; mov.b128 _, {0, 0x7fffffff}; ret; }
.entry k() { call f; })");
  const Marker kernel_end = context_.submit(RunKernel{loader.load_kernel(loader.library().find("k"))});
  scheduler_.run(1000);
  EXPECT_TRUE(is_reached(kernel_end));
  EXPECT_FALSE(context_.fault().has_value());
}

TEST_F(UnusualPtx, AFunctionWithThousandsOfCalleesIsLinkedAndRuns) {
  std::string text;
  std::string calls;
  for (int index = 0; index < 5000; ++index) {
    text += ".func g" + std::to_string(index) + "() { ret; }\n";
    calls += "call g" + std::to_string(index) + ";\n";
  }
  Loader& loader = load_text(text + ".func f() {" + calls + "ret; }\n.entry k() { call f; }");
  const Marker kernel_end = context_.submit(RunKernel{loader.load_kernel(loader.library().find("k"))});
  scheduler_.run(100'000);
  EXPECT_TRUE(is_reached(kernel_end));
  EXPECT_FALSE(context_.fault().has_value());
}

TEST(Demangle, OnlyAMatchedParameterListIsRemoved) {
  EXPECT_EQ(ptx::demangle("_Z2a)"), "a)");
  EXPECT_EQ(ptx::demangle("_Z1fPFviE"), "f");
}

}  // namespace
}  // namespace verbatim::gpu
