#include "study/run/observers/partition_logs.hpp"

#include <algorithm>

namespace verbatim::study {

using fabric::Packet;
using fabric::Port;
using nic::QueuePair;

PartitionLogs::PartitionLogs(machine::Cluster& cluster, RunMonitor& monitor)
    : partitions_(cluster.partitions()), monitor_(monitor) {
  for (std::uint32_t index = 0; index < partitions_.size(); ++index) {
    Log& log = logs_.emplace_back(partitions_[index], index);
    cluster.observe_partition(index, &log, &log);
  }
}

void PartitionLogs::flush_to_monitor() {
  std::vector<const Entry*> merged;
  for (const Log& log : logs_) {
    for (const Entry& entry : log.entries) merged.push_back(&entry);
  }
  std::ranges::stable_sort(merged, {}, &Entry::time);
  // The monitor reads the clock, so each event is replayed with the clock set back to the event's time.
  for (const Entry* entry : merged)
    partitions_.as_of(entry->time, entry->partition, [&] { entry->replay(monitor_); });
  for (Log& log : logs_) log.entries.clear();
}

void PartitionLogs::Log::dropped(const Port& port, const Packet& packet, fabric::DropReason reason) {
  append([&port, endpoints = endpoints_of(packet), reason](RunMonitor& monitor) {
    monitor.count_drop(port, endpoints, reason);
  });
}

void PartitionLogs::Log::marked(const Port& /*port*/, const Packet& packet) {
  append([endpoints = endpoints_of(packet)](RunMonitor& monitor) { monitor.count_ecn_mark(endpoints); });
}

void PartitionLogs::Log::doorbell(const QueuePair& qp) {
  append([&qp](RunMonitor& monitor) { monitor.doorbell(qp); });
}

void PartitionLogs::Log::fetched(const QueuePair& qp, const nic::SendWqe& wqe) {
  append([&qp, bytes = flow_bytes_of(wqe)](RunMonitor& monitor) { monitor.count_wqe(qp, bytes); });
}

void PartitionLogs::Log::retransmitted(const QueuePair& qp) {
  append([&qp](RunMonitor& monitor) { monitor.retransmitted(qp); });
}

void PartitionLogs::Log::cnp_received(const QueuePair& qp) {
  append([&qp](RunMonitor& monitor) { monitor.cnp_received(qp); });
}

void PartitionLogs::Log::completed(const QueuePair& qp, const nic::Completion& completion) {
  append([&qp, completion](RunMonitor& monitor) { monitor.completed(qp, completion); });
}

void PartitionLogs::Log::cq_overrun(const QueuePair& qp, std::uint32_t cq) {
  append([&qp, cq](RunMonitor& monitor) { monitor.cq_overrun(qp, cq); });
}

}  // namespace verbatim::study
