// PTX that no compiler would write.
#include <gtest/gtest.h>
#include <pthread.h>

#include "tests/support/one_gpu.hpp"

namespace verbatim::gpu {
namespace {

// So that a short chain is enough to show a recursion.
void run_on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

class OddPtx : public ::testing::Test, protected test::OneGpu {
 protected:
  Loader& load(const std::string& text) {
    return *(loader_ = OneGpu::load(ptx::parse("test.ptx", ".version 8.0\n" + text)));
  }

  std::shared_ptr<Loader> loader_;
};

TEST_F(OddPtx, ALongChainOfPointersIsInitialized) {
  constexpr int kLinks = 4000;
  std::string text;
  for (int at = 0; at < kLinks; ++at)
    text += ".global .u64 v" + std::to_string(at) + " = v" + std::to_string(at + 1) + ";\n";
  Loader& loader = load(text + ".global .u64 v" + std::to_string(kLinks) + " = 7;");
  Address next = 0;
  run_on_small_stack([&] { next = loader.address_of(loader.library().find("v0")); });
  for (int at = 0; at <= kLinks; ++at) ASSERT_TRUE(space_.load(next, next));
  EXPECT_EQ(next, 7U);
}

TEST_F(OddPtx, AFailedInitializerLeavesNoVariableHalfMade) {
  Loader& loader = load(".global .u64 good = 7; .global .u64 bad[2] = {good, missing};");
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THROW(loader.address_of(loader.library().find("bad")), ptx::Error);
  std::uint64_t value = 0;
  ASSERT_TRUE(space_.load(loader.address_of(loader.library().find("good")), value));
  EXPECT_EQ(value, 7U);
}

// The slot behind the sink's holds the frame pointer.
TEST_F(OddPtx, AWideRegisterWithTheSinksNameSpoilsNoOtherSlot) {
  Loader& loader = load(R"(.func f() { .reg .b128 _; mov.b128 _, {0, 0x7fffffff}; ret; }
.entry k() { call f; })");
  const Marker done = context_.submit(RunKernel{loader.kernel(loader.library().find("k"))});
  scheduler_.run(1000);
  EXPECT_TRUE(reached(done));
  EXPECT_FALSE(context_.fault().has_value());
}

TEST_F(OddPtx, AFunctionThatNamesManyOthersIsLinkedWhenItIsCalled) {
  std::string text;
  std::string calls;
  for (int at = 0; at < 5000; ++at) {
    text += ".func g" + std::to_string(at) + "() { ret; }\n";
    calls += "call g" + std::to_string(at) + ";\n";
  }
  Loader& loader = load(text + ".func f() {" + calls + "ret; }\n.entry k() { call f; }");
  const Marker done = context_.submit(RunKernel{loader.kernel(loader.library().find("k"))});
  scheduler_.run(100'000);
  EXPECT_TRUE(reached(done));
  EXPECT_FALSE(context_.fault().has_value());
}

TEST(Demangle, LeavesAnUnmatchedBracketAlone) {
  EXPECT_EQ(ptx::demangle("_Z2a)"), "a)");
  EXPECT_EQ(ptx::demangle("_Z1fPFviE"), "f");
}

}  // namespace
}  // namespace verbatim::gpu
