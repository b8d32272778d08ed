// Properties that must hold in every scenario, checked on random ones. A failure prints its scenario, which
// `verbatim run` can repeat.
#include <map>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"
#include "tests/support/testbed.hpp"
#include "tests/validation/random_scenario.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

using namespace fabric;

// Counts payload bytes independently of the fabric's own counters, and checks links and buffers against their
// limits.
class Auditor final : public Observer {
 public:
  explicit Auditor(Testbed& testbed) : testbed_(testbed), spec_(testbed.scenario.cluster.switches) {}

  void sent(const Port& port, const Packet& packet) override {
    constexpr std::uint64_t kPacketsPerBufferCheck = 1024;
    if (is_host(port)) injected_bytes += packet.payload_bytes;
    Time& free_at = link_free_at_[&port];
    EXPECT_GE(port.node().now(), free_at) << "a link carries two packets at once";
    const double picoseconds = packet.wire_bytes * 8e12 / port.link().rate.bits_per_second();
    free_at = port.node().now() + Time(static_cast<std::int64_t>(picoseconds));
    if (++sent_packets_ % kPacketsPerBufferCheck == 0) check_buffers();
  }
  void delivered(const Port& /*port*/, const Packet& packet) override {
    delivered_bytes += packet.payload_bytes;
  }
  void dropped(const Port& port, const Packet& packet, DropReason reason) override {
    const bool was_never_sent =
        is_host(port) && port.node().id() == packet.route.source && reason == DropReason::kLinkDown;
    if (!was_never_sent) dropped_bytes += packet.payload_bytes;
    const bool is_lossless =
        spec_.kind->uses_credits || has_priority(spec_.lossless_priorities(), packet.route.priority);
    EXPECT_FALSE(is_lossless && testbed_.scenario.faults.empty()) << "a lossless class lost a packet";
  }

  // Expects that no switch buffer holds more than its size. Returns the payload bytes in all of them.
  std::uint64_t check_buffers() const {
    std::uint64_t payload_bytes = 0;
    for (const auto& node : testbed_.cluster.fabric().switches()) {
      std::map<std::uint32_t, std::uint64_t> bytes_by_buffer;
      node->for_each_waiting([&](const Port& egress, Time /*last_moved*/, const Packet& packet) {
        // A cell is a piece of a packet, in which a scheduled fabric carries it between switches.
        if (packet.is_cell()) return;
        payload_bytes += packet.payload_bytes;
        bytes_by_buffer[buffer_of(egress, packet)] += packet.frame_bytes();
      });
      for (const auto& [buffer, bytes] : bytes_by_buffer) EXPECT_LE(bytes, buffer_size());
    }
    return payload_bytes;
  }

  std::uint64_t injected_bytes = 0;
  std::uint64_t delivered_bytes = 0;
  std::uint64_t dropped_bytes = 0;

 private:
  bool is_host(const Port& port) const { return port.node().id() < testbed_.cluster.nic_count(); }
  // A number for the buffer that the packet counts against, within its switch.
  std::uint32_t buffer_of(const Port& egress, const Packet& packet) const {
    if (spec_.kind->has_shared_buffer) return 0;
    const std::uint32_t port = spec_.kind->uses_credits ? packet.ingress_port : egress.index();
    return port * kPriorities + packet.route.priority;
  }
  std::uint64_t buffer_size() const {
    constexpr std::uint64_t kBytesPerCredit = 64;
    if (spec_.kind->uses_credits) return spec_.credits * kBytesPerCredit;
    if (spec_.kind->has_shared_buffer) return spec_.buffer;
    return spec_.voq.egress_buffer.value_or(spec_.voq.on_chip + spec_.voq.deep_memory);
  }

  Testbed& testbed_;
  const SwitchSpec& spec_;
  std::map<const Port*, Time> link_free_at_;
  std::uint64_t sent_packets_ = 0;
};

struct Tally {
  std::uint64_t scenarios = 0;
  std::uint64_t with_faults = 0;
  std::uint64_t flows = 0;
  std::uint64_t failed_flows = 0;
};

// Every byte that enters the fabric is delivered, dropped or still in a switch.
void check_conservation(const std::string& text) {
  Testbed testbed(text);
  Auditor auditor(testbed);
  testbed.run(auditor);
  const std::uint64_t accounted_bytes =
      auditor.delivered_bytes + auditor.dropped_bytes + auditor.check_buffers();
  // A stuck receiver is a fault in which a NIC stops taking packets. The auditor cannot see the packets that
  // then wait in that NIC or in virtual output queues.
  const bool has_stuck_receiver = std::ranges::any_of(testbed.scenario.faults, [](const study::Fault& fault) {
    return fault.kind == study::Fault::Kind::kStuckReceiver && !fault.duration;
  });
  if (has_stuck_receiver) {
    EXPECT_LE(accounted_bytes, auditor.injected_bytes);
  } else {
    EXPECT_EQ(accounted_bytes, auditor.injected_bytes);
  }
  const SwitchSpec& spec = testbed.scenario.cluster.switches;
  if (spec.kind->has_voqs) {
    EXPECT_LE(testbed.cluster.fabric().counters().queue_peak_bytes, spec.voq.on_chip + spec.voq.deep_memory);
  }
}

bool is_failure_explained(const study::Result& result, const study::FlowResult& flow) {
  const auto gives_a_cause = [](const std::string& line) {
    return line.find("dropped") != std::string::npos || line.starts_with("on the way");
  };
  return std::ranges::any_of(result.findings, [&](const check::Finding& finding) {
    return finding.rank == flow.source && std::ranges::any_of(finding.related, gives_a_cause);
  });
}

// A flow may fail only because of a permanent fault or a deadlock, and a finding must then give the cause.
void check_flows(const std::string& text, Tally& tally) {
  const study::Scenario scenario = study::parse_scenario(text, "random.yaml");
  const study::Result result = study::run(scenario);
  const bool has_deadlock = std::ranges::any_of(
      result.findings, [](const check::Finding& finding) { return finding.rule.name == "deadlock"; });
  const bool has_permanent_fault = std::ranges::any_of(scenario.faults, [](const study::Fault& fault) {
    return !fault.duration && fault.kind != study::Fault::Kind::kImpairment;
  });
  for (const study::FlowResult& flow : result.flows) {
    ++tally.flows;
    if (flow.status == "ok") continue;
    ++tally.failed_flows;
    EXPECT_TRUE(has_permanent_fault || has_deadlock) << flow.source << ": " << flow.status;
    EXPECT_THAT(flow.status, ::testing::AnyOf("retry_exc_err", "unfinished"));
    EXPECT_TRUE(is_failure_explained(result, flow)) << "no finding explains the flow from " << flow.source;
  }
  ++tally.scenarios;
  if (!scenario.faults.empty()) ++tally.with_faults;
}

Tally check_seeds(std::uint64_t first, std::uint64_t last) {
  Tally tally;
  for (std::uint64_t seed = first; seed <= last && !::testing::Test::HasFailure(); ++seed) {
    const std::string text = RandomScenario(seed, "model").text();
    check_conservation(text);
    check_flows(text, tally);
    EXPECT_FALSE(::testing::Test::HasFailure()) << text;
  }
  return tally;
}

TEST(Validation, PropertiesHoldInRandomScenarios) {
  const Tally tally = check_seeds(1, 300);
  EXPECT_GT(tally.failed_flows, 0U);
  ValidationTable("properties", {"Scenarios", "With faults", "Flows", "Failed, each with its cause"})
      .add_row({std::to_string(tally.scenarios), std::to_string(tally.with_faults),
                std::to_string(tally.flows), std::to_string(tally.failed_flows)});
}

TEST(LongProperties, HoldInManyMoreScenarios) { check_seeds(301, 5000); }

class Properties : public CommandTest {};

TEST_F(Properties, EveryDeliveredByteIsCorrect) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    const std::string text = RandomScenario(seed, "cpu").text();
    const Outcome outcome = run(text);
    double completed_bytes = 0;
    for (const auto& flow : outcome.result.at("flows")) {
      if (flow.at("status") == "ok") completed_bytes += flow.at("bytes").get<double>();
    }
    EXPECT_EQ(outcome.metric("data_errors"), 0) << text << outcome;
    EXPECT_GE(outcome.metric("bytes_verified"), completed_bytes) << text << outcome;
  }
}

}  // namespace
}  // namespace verbatim::test
