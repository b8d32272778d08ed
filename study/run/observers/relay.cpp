#include "study/run/observers/relay.hpp"

#include <algorithm>

namespace verbatim::study {

using fabric::Packet;
using fabric::Port;
using nic::QueuePair;

Relay::Relay(machine::Cluster& cluster, Monitor& monitor)
    : partitions_(cluster.partitions()), monitor_(monitor) {
  for (std::uint32_t index = 0; index < partitions_.size(); ++index) {
    Notebook& notebook = notebooks_.emplace_back(partitions_[index], index);
    cluster.observe_partition(index, &notebook, &notebook);
  }
}

void Relay::pass_on() {
  std::vector<const Note*> all;
  for (const Notebook& notebook : notebooks_) {
    for (const Note& note : notebook.notes) all.push_back(&note);
  }
  std::ranges::stable_sort(all, {}, &Note::time);
  for (const Note* note : all) partitions_.as_of(note->time, note->partition, [&] { note->tell(monitor_); });
  for (Notebook& notebook : notebooks_) notebook.notes.clear();
}

void Relay::Notebook::dropped(const Port& port, const Packet& packet, fabric::DropReason reason) {
  add([&port, ends = Monitor::Ends(packet), reason](Monitor& monitor) {
    monitor.count_drop(port, ends, reason);
  });
}

void Relay::Notebook::marked(const Port& /*port*/, const Packet& packet) {
  add([ends = Monitor::Ends(packet)](Monitor& monitor) { monitor.count_mark(ends); });
}

void Relay::Notebook::doorbell(const QueuePair& qp) {
  add([&qp](Monitor& monitor) { monitor.doorbell(qp); });
}

void Relay::Notebook::fetched(const QueuePair& qp, const nic::SendWqe& wqe) {
  add([&qp, bytes = Monitor::payload_of(wqe)](Monitor& monitor) { monitor.count_wqe(qp, bytes); });
}

void Relay::Notebook::retransmitted(const QueuePair& qp) {
  add([&qp](Monitor& monitor) { monitor.retransmitted(qp); });
}

void Relay::Notebook::cnp_received(const QueuePair& qp) {
  add([&qp](Monitor& monitor) { monitor.cnp_received(qp); });
}

void Relay::Notebook::completed(const QueuePair& qp, const nic::Completion& completion) {
  add([&qp, completion](Monitor& monitor) { monitor.completed(qp, completion); });
}

void Relay::Notebook::cq_overrun(const QueuePair& qp, std::uint32_t cq) {
  add([&qp, cq](Monitor& monitor) { monitor.cq_overrun(qp, cq); });
}

}  // namespace verbatim::study
