// Runs the flows of a scenario on `model` ranks, which live inside the simulator and send sizes without data,
// and so in the test's own process. Unlike simulate.hpp, it lets the test observe each packet and inspect the
// cluster.
#pragma once

#include "emu/model/ranks.hpp"
#include "study/run/setup/fault_injector.hpp"
#include "study/scenario.hpp"

namespace verbatim::test {

// Measures the rate, in Gb/s, at which each host's packets deliver payload between two simulated times.
class GoodputMeter final : public fabric::Observer {
 public:
  GoodputMeter(std::uint32_t hosts, Time start, Time end)
      : gbps_by_source_(hosts), start_(start), end_(end) {}

  void delivered(const fabric::Port& port, const fabric::Packet& packet) override {
    if (port.node().now() >= start_ && port.node().now() < end_)
      gbps_by_source_[packet.route.source] += 8.0 * packet.payload_bytes / nanoseconds(end_ - start_);
  }
  const std::vector<double>& gbps_by_source() const { return gbps_by_source_; }

 private:
  std::vector<double> gbps_by_source_;
  Time start_;
  Time end_;
};

struct Testbed {
  // Each setting is KEY=VALUE, as for --set.
  explicit Testbed(const std::string& scenario_text, const std::vector<std::string>& settings = {})
      : scenario(study::parse_scenario(scenario_text, "scenario.yaml", {settings})),
        cluster(scenario.cluster, scenario.seed),
        faults(cluster, scenario.faults, /*before_fault_ends=*/[] {}) {
    workloads::Builder builder(/*has_payload=*/false);
    for (const study::Workload& workload : scenario.workloads) workload.add_to(builder, /*has_nvlink=*/true);
    traffic = std::move(builder).finish();
    ranks.emplace(cluster, traffic, scenario.transport, /*owner=*/0);
  }

  // Starts the workloads, and runs until the simulated time `until` or until no event is left. The clock is
  // checked only between batches of events, so the run may go a little past `until`.
  void run(fabric::Observer& observer, Time until = kNever) {
    constexpr std::uint64_t kEventsPerBatch = 1000;
    cluster.observe(&observer, /*nics=*/nullptr, /*gpus=*/nullptr);
    faults.start_timers();
    ranks->start();
    bool has_events = true;
    while (has_events && cluster.scheduler().now() < until)
      has_events = cluster.scheduler().run(kEventsPerBatch);
  }

  // Runs until `end`, and returns each sending host's goodput since `start`.
  std::vector<double> measure_gbps(Time start, Time end) {
    GoodputMeter meter(cluster.nic_count(), start, end);
    run(meter, end);
    cluster.observe(/*fabric=*/nullptr, /*nics=*/nullptr, /*gpus=*/nullptr);
    return meter.gbps_by_source();
  }

  study::Scenario scenario;
  machine::Cluster cluster;
  study::FaultInjector faults;
  workloads::Traffic traffic;
  std::optional<model::Ranks> ranks;
};

}  // namespace verbatim::test
