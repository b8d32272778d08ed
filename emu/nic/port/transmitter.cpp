#include "emu/nic/port/transmitter.hpp"

#include <algorithm>
#include <utility>

#include "emu/nic/qp/queue_pair.hpp"

namespace verbatim::nic {

[[gnu::flatten]] void Transmitter::send_control_packet(fabric::Packet* packet) {
  const unsigned priority = packet->route.priority;
  if (port_.is_idle_for(priority)) {
    if (traffic_ != nullptr) traffic_->add(*packet);
    return port_.transmit(packet);
  }
  queues_[priority].control_packets.push(packet);
  port_.offer(priority);
}

[[gnu::noinline, gnu::flatten]] void Transmitter::add(QueuePair& qp) {
  queues_[qp.route().priority].qps.push_back(&qp);
  // The caller is in the middle of changing the QP, so the port must not ask the QP for a packet yet.
  port_.offer_later(qp.route().priority);
}

void Transmitter::remove(const QueuePair& qp) {
  if (!qp.is_in_transmit_queue()) return;
  for (Queues& queues : queues_) {
    for (std::size_t left = queues.qps.size(); left > 0; --left) {
      if (QueuePair* other = queues.qps.pop_front(); other != &qp) queues.qps.push_back(other);
    }
  }
}

void Transmitter::engine_became_free(std::uint64_t /*unused*/) {
  is_waiting_for_engine_ = false;
  for (unsigned priority = 0; priority < fabric::kPriorities; ++priority) {
    if (!queues_[priority].qps.empty()) port_.offer_later(priority);
  }
}

fabric::Packet* Transmitter::dequeue(unsigned priority) {
  Queues& queues = queues_[priority];
  fabric::Node& nic = port_.node();
  while (queues.control_packets.empty() && !queues.qps.empty()) {
    if (engine_.free_at > nic.now()) {
      if (!std::exchange(is_waiting_for_engine_, true)) nic.schedule(engine_.free_at, engine_became_free_);
      return nullptr;
    }
    QueuePair* qp = queues.qps.pop_front();
    if (fabric::Packet* packet = qp->next_packet()) {
      queues.qps.push_back(qp);
      // The first packet of a message keeps the engine busy for at least the gap between messages.
      const Time min_busy_time = packet->part.is_first ? engine_.message_gap : Time{};
      engine_.free_at = nic.now() + std::max(engine_.pcie.time_for(packet->payload_bytes), min_busy_time);
      return packet;
    }
  }
  return queues.control_packets.empty() ? nullptr : queues.control_packets.pop();
}

}  // namespace verbatim::nic
