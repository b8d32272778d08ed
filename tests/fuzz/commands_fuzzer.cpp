// A process makes uverbs and DEVX calls, and posts work to whatever QPs come of them.
#include "tests/fuzz/devx_calls.hpp"
#include "tests/fuzz/verbs_calls.hpp"

namespace verbatim::fuzz {
namespace {

// In an order in which all succeed. Each input starts from what the first few have made.
constexpr std::size_t kPrepared = 8;
constexpr std::array kCalls{
    verbs::allocate_pd, verbs::allocate_uar, devx::register_umem, verbs::register_memory,
    verbs::allocate_window, verbs::open_xrcd, verbs::create_cq, verbs::create_srq, verbs::open_async_file,
    verbs::open_channel, verbs::reregister_memory, verbs::resize_cq, verbs::modify_srq,
    verbs::create_address_handle, verbs::create_qp, verbs::modify_qp, verbs::modify_qp, verbs::modify_qp,
    verbs::query_object, verbs::query, verbs::destroy, devx::allocate_pd, devx::create_key, devx::create_cq,
    devx::create_rmp, devx::create_dct, devx::create_qp, devx::modify_qp, devx::modify_qp, devx::modify_qp,
    devx::query, devx::open_event_file, devx::subscribe,
    // These two need a QP of another type than the default.
    verbs::open_qp, verbs::change_membership};

void post(Caller& caller) {
  const auto names = [&] {
    return Names{0,
                 Caller::kBase,
                 caller.number(Kind::kMemoryRegion),
                 caller.number(Kind::kMemoryWindow),
                 caller.number(Kind::kCq),
                 caller.number(Kind::kSrq),
                 caller.number(Kind::kQp)};
  };
  const Names own = names();
  const nic::QueuePair* qp = caller.context.nic().find_qp(own.qp);
  if (qp == nullptr) return;
  if (caller.input.flip()) return post_receive(caller.input, *qp, own);
  Names peer = own;
  peer.qp = caller.number(Kind::kQp);
  post_send(caller.input, *qp, own, peer);
}

void run(Input choices, std::size_t prepared) {
  machine::ClusterSpec spec{fabric::back_to_back({Rate::gbps(100), 1us})};
  if (choices.flip()) {
    spec.switches.kind = &fabric::kind_named("infiniband");
    spec.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  }
  machine::Cluster cluster(spec, 1);
  kernel::uverbs::Driver driver{.cluster = cluster, .epoch = 0ns};
  {
    Input input;
    Caller caller(input, driver);
    for (const auto call : std::span(kCalls).first(prepared))
      ensure(caller.make(call(caller)), "an undamaged call succeeds");
    for (input = choices; !input.empty();) {
      const std::size_t step = input.below(kCalls.size() + 8);
      step < kCalls.size() ? void(caller.make(kCalls.at(step)(caller))) : post(caller);
      cluster.scheduler().run(input.pick({0, 1, 5, 40}));
      caller.context.take_doorbells(nullptr);
      caller.context.events().deliver();
    }
  }
  // Packets and timers outlive the process.
  cluster.scheduler().run(200);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // libFuzzer always begins with no bytes, which shows that the calls still suit the driver.
  run({data, size}, size == 0 ? kCalls.size() - 2 : kPrepared);
  return 0;
}

}  // namespace verbatim::fuzz
