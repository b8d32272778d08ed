// Fuzzes the emulated kernel driver. A fake process makes uverbs and DEVX calls, which the input chooses and
// corrupts, and posts work to whatever QPs those calls create.
#include "tests/fuzz/devx_calls.hpp"
#include "tests/fuzz/verbs_calls.hpp"

namespace verbatim::fuzz {
namespace {

// The functions that build each kind of call. In this order, uncorrupted calls succeed, except the last two.
// modify_qp appears three times, to take a QP through INIT and RTR to RTS.
constexpr std::array kCallBuilders{
    verbs::allocate_pd, verbs::allocate_uar, devx::register_umem, verbs::register_mr, verbs::allocate_mw,
    verbs::open_xrcd, verbs::create_cq, verbs::create_srq, verbs::open_async_file,
    verbs::create_completion_channel, verbs::reregister_mr, verbs::resize_cq, verbs::modify_srq,
    verbs::create_ah, verbs::create_qp, verbs::modify_qp, verbs::modify_qp, verbs::modify_qp,
    verbs::query_qp_or_srq, verbs::query_anything_else, verbs::destroy_object, devx::allocate_pd,
    devx::create_mkey, devx::create_cq, devx::create_rmp, devx::create_dct, devx::create_qp, devx::modify_qp,
    devx::modify_qp, devx::modify_qp, devx::query_device, devx::open_event_channel, devx::subscribe_to_events,
    // These two fail by default: they need an XRC target QP and a UD QP, and the default QP is RC.
    verbs::open_qp, verbs::attach_or_detach_multicast};
constexpr std::size_t kCallsThatSucceedByDefault = kCallBuilders.size() - 2;
// Every input starts with the objects that this many calls create.
constexpr std::size_t kSetUpCalls = 8;
// A step posts work this many times as often as it makes any one call.
constexpr std::size_t kPostWeight = 8;

// Posts a send or a receive to a QP that the input picks.
void post_work(Caller& caller) {
  const EndpointHandles local{.data = Caller::kBase,
                              .key = caller.pick_number(ObjectKind::kMemoryRegion),
                              .window = caller.pick_number(ObjectKind::kMemoryWindow),
                              .cq = caller.pick_number(ObjectKind::kCq),
                              .srq = caller.pick_number(ObjectKind::kSrq),
                              .qp = caller.pick_number(ObjectKind::kQp)};
  const nic::QueuePair* const qp = caller.context().nic().find_qp(local.qp);
  if (qp == nullptr) return;
  if (caller.input().read_bool()) return post_receive(caller.input(), *qp, local);
  EndpointHandles remote = local;
  remote.qp = caller.pick_number(ObjectKind::kQp);
  post_send(caller.input(), *qp, local, remote);
}

// Runs the fake process from its first call until it closes its device.
void run_process(kernel::uverbs::Driver& driver, const Input& fuzzer_input, std::size_t set_up_calls) {
  Input input;  // An empty input corrupts nothing.
  Caller caller(input, driver);
  for (const auto build_call : std::span(kCallBuilders).first(set_up_calls))
    ensure(caller.make_call(build_call(caller)), "an uncorrupted call succeeds");

  input = fuzzer_input;
  while (!input.empty()) {
    const std::size_t step = input.read_below(kCallBuilders.size() + kPostWeight);
    if (step < kCallBuilders.size()) {
      caller.make_call(kCallBuilders.at(step)(caller));
    } else {
      post_work(caller);
    }
    const int events_to_run = input.pick({0, 1, 5, 40});
    driver.cluster.scheduler().run(events_to_run);
    caller.context().poll_doorbells(/*cpu_busy_until=*/nullptr);
    caller.context().events().deliver();
  }
}

void run_input(Input input, std::size_t set_up_calls) {
  constexpr int kEventsAfterExit = 200;
  machine::ClusterSpec spec{fabric::back_to_back({Rate::gbps(100), 1us})};
  if (input.read_bool()) {
    spec.switches.kind = &fabric::kind_named("infiniband");
    spec.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  }
  machine::Cluster cluster(spec, /*seed=*/1);
  kernel::uverbs::Driver driver{.cluster = cluster, .simulated_epoch = 0ns};
  run_process(driver, input, set_up_calls);
  // Packets and timers outlive the process, and must not touch what it has freed.
  cluster.scheduler().run(kEventsAfterExit);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // libFuzzer always starts with an empty input. That run checks that the driver still accepts every call.
  run_input({data, size}, size == 0 ? kCallsThatSucceedByDefault : kSetUpCalls);
  return 0;
}

}  // namespace verbatim::fuzz
