// Runs a scenario's flows as `model` under an observer of the test's own.
#pragma once

#include "emu/model/ranks.hpp"
#include "study/run/setup/fault_injector.hpp"
#include "study/scenario.hpp"

namespace verbatim::test {

struct Testbed {
  explicit Testbed(const std::string& text, const std::vector<std::string>& settings = {})
      : scenario(study::parse_scenario(text, "scenario.yaml", {settings})),
        cluster(scenario.cluster, scenario.seed),
        faults(cluster, scenario.faults, [] {}) {
    workloads::Builder builder(false);
    for (const study::Workload& workload : scenario.workloads) workload.add_to(builder, true);
    traffic = std::move(builder).finish();
    ranks.emplace(cluster, traffic, scenario.transport, 0);
  }

  void run(fabric::Observer& observer, Time until = kNever) {
    cluster.observe(&observer, nullptr, nullptr);
    faults.start_timers();
    ranks->start();
    while (cluster.scheduler().now() < until && cluster.scheduler().run(1000)) {
    }
  }

  // What each host's packets deliver between two times, in Gb/s of payload.
  std::vector<double> rates(Time from, Time to) {
    struct Meter final : fabric::Observer {
      void delivered(const fabric::Port& port, const fabric::Packet& packet) override {
        if (port.node().now() >= from && port.node().now() < to)
          rates[packet.route.source] += 8.0 * packet.payload_bytes / nanoseconds(to - from);
      }
      Time from{};
      Time to{};
      std::vector<double> rates;
    } meter;
    meter.from = from;
    meter.to = to;
    meter.rates.resize(cluster.nic_count());
    run(meter, to);
    cluster.observe(nullptr, nullptr, nullptr);
    return meter.rates;
  }

  study::Scenario scenario;
  machine::Cluster cluster;
  study::FaultInjector faults;
  workloads::Traffic traffic;
  std::optional<model::Ranks> ranks;
};

}  // namespace verbatim::test
