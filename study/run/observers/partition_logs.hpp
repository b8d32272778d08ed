// Lets RunMonitor observe a partitioned run. A partition is a set of hosts and switches with an event queue
// of its own. Partitions run in parallel for one short "window" of simulated time, so they cannot call the
// monitor directly. Each partition logs its events instead, and between windows the logs are merged in order
// of time and replayed to the monitor.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "study/run/observers/run_monitor.hpp"

namespace verbatim::study {

class PartitionLogs {
 public:
  // Attaches a log to each partition of the cluster.
  PartitionLogs(machine::Cluster& cluster, RunMonitor& monitor);
  // Replays all logged events and empties the logs. Call it only between windows.
  void flush_to_monitor();

 private:
  static constexpr std::size_t kCacheLineBytes = 64;

  struct Entry {
    Time time;
    std::uint32_t partition;
    std::function<void(RunMonitor&)> replay;
  };

  // Logs only the events that the monitor needs from `model` ranks, since no other run is partitioned. The
  // alignment keeps two threads from writing to the same cache line.
  struct alignas(kCacheLineBytes) Log final : fabric::Observer, nic::Observer {
    Log(const sim::Scheduler& partition_scheduler, std::uint32_t index)
        : scheduler(partition_scheduler), partition(index) {}
    void append(std::function<void(RunMonitor&)> replay) {
      entries.push_back({.time = scheduler.now(), .partition = partition, .replay = std::move(replay)});
    }

    bool wants_every_packet() const override { return false; }
    void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
    void marked(const fabric::Port& port, const fabric::Packet& packet) override;
    void doorbell(const nic::QueuePair& qp) override;
    void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
    void retransmitted(const nic::QueuePair& qp) override;
    void cnp_received(const nic::QueuePair& qp) override;
    void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;
    void cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) override;

    const sim::Scheduler& scheduler;
    std::uint32_t partition;
    std::vector<Entry> entries;
  };

  sim::Partitions& partitions_;
  RunMonitor& monitor_;
  std::deque<Log> logs_;  // A deque keeps the addresses stable, since the cluster points to each log.
};

}  // namespace verbatim::study
