#include "emu/nic/port/transmitter.hpp"

#include <algorithm>
#include <utility>

#include "emu/nic/queues/queue_pair.hpp"

namespace verbatim::nic {

void Transmitter::send(fabric::Packet* packet) {
  const unsigned priority = packet->route.priority;
  if (port_.idle_for(priority)) {
    if (unqueued_ != nullptr) unqueued_->add(*packet);
    return port_.transmit(packet);
  }
  lanes_[priority].urgent.push(packet);
  port_.offer(priority);
}

void Transmitter::wake(QueuePair& qp) {
  qp.queued_ = true;
  lanes_[qp.route().priority].ready.push_back(&qp);
  // The caller is in the middle of changing the QP, so the port must not pull from it yet.
  port_.offer_later(qp.route().priority);
}

void Transmitter::forget(const QueuePair& qp) {
  if (!qp.queued_) return;
  for (Lane& lane : lanes_) {
    for (std::size_t left = lane.ready.size(); left > 0; --left) {
      if (QueuePair* other = lane.ready.pop_front(); other != &qp) lane.ready.push_back(other);
    }
  }
}

void Transmitter::resume(std::uint64_t /*unused*/) {
  resume_scheduled_ = false;
  for (unsigned priority = 0; priority < fabric::kPriorities; ++priority) {
    if (!lanes_[priority].ready.empty()) port_.offer_later(priority);
  }
}

fabric::Packet* Transmitter::dequeue(unsigned priority) {
  Lane& lane = lanes_[priority];
  while (lane.urgent.empty() && !lane.ready.empty()) {
    if (engine_.free_at > nic_.now()) {
      if (!std::exchange(resume_scheduled_, true)) nic_.schedule(engine_.free_at, resume_);
      return nullptr;
    }
    QueuePair* qp = lane.ready.pop_front();
    if (fabric::Packet* packet = qp->next_packet()) {
      lane.ready.push_back(qp);
      engine_.free_at = nic_.now() + std::max(engine_.pcie.time_for(packet->payload_bytes),
                                              traits(packet->opcode).first ? engine_.message_gap : Time{});
      return packet;
    }
    qp->queued_ = false;
  }
  return lane.urgent.empty() ? nullptr : lane.urgent.pop();
}

}  // namespace verbatim::nic
