// What must hold in any scenario. A failure prints the one that it drew, which `verbatim run` takes.
#include <map>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"
#include "tests/support/testbed.hpp"
#include "tests/validation/random_scenario.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

using namespace fabric;

// Keeps its own books, from what crosses the links and what lies in the queues.
class Auditor final : public Observer {
 public:
  explicit Auditor(Testbed& testbed) : testbed_(testbed), spec_(testbed.scenario.cluster.switches) {}

  void sent(const Port& port, const Packet& packet) override {
    if (is_host(port)) injected += packet.payload_bytes;
    Time& free_at = free_at_[&port];
    EXPECT_GE(port.node().now(), free_at) << "a link carries two packets at once";
    free_at = port.node().now() +
              Time(static_cast<std::int64_t>(packet.wire_bytes * 8e12 / port.link().rate.bits_per_second()));
    if (++packets % 1024 == 0) stored();
  }
  void delivered(const Port& /*port*/, const Packet& packet) override { arrived += packet.payload_bytes; }
  void dropped(const Port& port, const Packet& packet, DropReason reason) override {
    const bool never_left =
        is_host(port) && port.node().id() == packet.route.source && reason == DropReason::kLinkDown;
    if (!never_left) lost += packet.payload_bytes;
    const bool lossless =
        spec_.kind->uses_credits || (spec_.lossless_priorities() >> packet.route.priority & 1U) != 0;
    EXPECT_FALSE(lossless && testbed_.scenario.faults.empty()) << "a lossless class lost a packet";
  }

  // The payload in the switches' queues, each of which is checked against its size.
  std::uint64_t stored() const {
    std::uint64_t payload = 0;
    for (const auto& node : testbed_.cluster.fabric().switches()) {
      std::map<std::pair<std::uint32_t, unsigned>, std::uint64_t> buffers;
      node->for_each_waiting([&](const Port& egress, Time /*since*/, const Packet& packet) {
        if (packet.is_cell()) return;
        payload += packet.payload_bytes;
        const std::uint32_t owner = spec_.kind->uses_credits ? packet.ingress_port : egress.index();
        buffers[spec_.kind->has_shared_buffer ? std::pair(0U, 0U)
                                              : std::pair(owner, unsigned{packet.route.priority})] +=
            packet.frame_bytes();
      });
      for (const auto& [unused, bytes] : buffers) EXPECT_LE(bytes, buffer_size());
    }
    return payload;
  }

  std::uint64_t packets = 0;
  std::uint64_t injected = 0;
  std::uint64_t arrived = 0;
  std::uint64_t lost = 0;

 private:
  bool is_host(const Port& port) const { return port.node().id() < testbed_.cluster.nic_count(); }
  std::uint64_t buffer_size() const {
    if (spec_.kind->uses_credits) return std::uint64_t{spec_.credits} * 64;
    return spec_.kind->has_shared_buffer
               ? spec_.buffer
               : spec_.voq.egress_buffer.value_or(spec_.voq.on_chip + spec_.voq.deep_memory);
  }

  Testbed& testbed_;
  const SwitchSpec& spec_;
  std::map<const Port*, Time> free_at_;
};

struct Tally {
  std::uint64_t scenarios = 0;
  std::uint64_t with_faults = 0;
  std::uint64_t flows = 0;
  std::uint64_t failed = 0;
};

void audit(const std::string& text) {
  Testbed testbed(text);
  Auditor auditor(testbed);
  testbed.run(auditor);
  const std::uint64_t accounted = auditor.arrived + auditor.lost + auditor.stored();
  // What stands behind a stuck receiver, in its NIC or in virtual queues, is not seen from here.
  const bool hidden = std::ranges::any_of(testbed.scenario.faults, [](const study::Fault& fault) {
    return fault.kind == study::Fault::Kind::kStuckReceiver && !fault.duration;
  });
  EXPECT_TRUE(hidden ? accounted <= auditor.injected : accounted == auditor.injected)
      << auditor.injected << " bytes went in, and " << accounted << " are accounted for";
  const SwitchSpec& spec = testbed.scenario.cluster.switches;
  if (spec.kind->has_voqs) {
    EXPECT_LE(testbed.cluster.fabric().counters().queue_peak_bytes, spec.voq.on_chip + spec.voq.deep_memory);
  }
}

// A flow may fail only for a lasting fault or a deadlock, and then a finding names the cause.
void check_flows(const std::string& text, Tally& tally) {
  const study::Scenario scenario = study::parse_scenario(text, "drawn.yaml");
  const study::Result result = study::run(scenario);
  const auto found = [&](const auto& wanted) { return std::ranges::any_of(result.findings, wanted); };
  const bool deadlock = found([](const check::Finding& finding) { return finding.rule.name == "deadlock"; });
  const bool lasting = std::ranges::any_of(scenario.faults, [](const study::Fault& fault) {
    return !fault.duration && fault.kind != study::Fault::Kind::kImpairment;
  });
  for (const study::FlowResult& flow : result.flows) {
    ++tally.flows;
    if (flow.status == "ok") continue;
    ++tally.failed;
    EXPECT_TRUE(lasting || deadlock) << flow.source << ": " << flow.status;
    EXPECT_THAT(flow.status, ::testing::AnyOf("retry_exc_err", "unfinished"));
    EXPECT_TRUE(found([&](const check::Finding& finding) {
      return finding.rank == flow.source && std::ranges::any_of(finding.related, [](const std::string& line) {
               return line.find("dropped") != std::string::npos || line.starts_with("on the way");
             });
    })) << "nothing explains the flow from "
        << flow.source;
  }
  ++tally.scenarios;
  tally.with_faults += static_cast<std::uint64_t>(!scenario.faults.empty());
}

Tally check_seeds(std::uint64_t first, std::uint64_t last) {
  Tally tally;
  for (std::uint64_t seed = first; seed <= last && !::testing::Test::HasFailure(); ++seed) {
    const std::string text = RandomScenario(seed, "model").text();
    audit(text);
    check_flows(text, tally);
    EXPECT_FALSE(::testing::Test::HasFailure()) << text;
  }
  return tally;
}

TEST(Validation, PropertiesHoldInRandomScenarios) {
  const Tally tally = check_seeds(1, 300);
  EXPECT_GT(tally.failed, 0U);
  Sheet("properties", {"Scenarios", "With faults", "Flows", "Failed, each with its cause"})
      .row({std::to_string(tally.scenarios), std::to_string(tally.with_faults), std::to_string(tally.flows),
            std::to_string(tally.failed)});
}

TEST(LongProperties, HoldInManyMoreScenarios) { check_seeds(301, 5000); }

class Properties : public CommandTest {};

TEST_F(Properties, NoByteArrivesWrong) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    const std::string text = RandomScenario(seed, "cpu").text();
    const Outcome outcome = run(text);
    double completed = 0;
    for (const auto& flow : outcome.result.at("flows"))
      completed += flow.at("status") == "ok" ? flow.at("bytes").get<double>() : 0;
    EXPECT_EQ(outcome.metric("data_errors"), 0) << text << outcome;
    EXPECT_GE(outcome.metric("bytes_verified"), completed) << text << outcome;
  }
}

}  // namespace
}  // namespace verbatim::test
