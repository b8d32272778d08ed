// Carries what the partitions of a run have seen to the monitor, between windows and in order of time.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "study/run/observers/monitor.hpp"

namespace verbatim::study {

class Relay {
 public:
  Relay(machine::Cluster& cluster, Monitor& monitor);
  void pass_on();

 private:
  struct Note {
    Time time;
    std::uint32_t partition;
    std::function<void(Monitor&)> tell;
  };
  // All that the monitor needs of a `model` run.
  struct alignas(64) Notebook final : fabric::Observer, nic::Observer {
    Notebook(const sim::Scheduler& own, std::uint32_t index) : scheduler(own), partition(index) {}
    void add(std::function<void(Monitor&)> tell) {
      notes.push_back({scheduler.now(), partition, std::move(tell)});
    }

    bool follows_packets() const override { return false; }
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
    std::vector<Note> notes;
  };

  sim::Partitions& partitions_;
  Monitor& monitor_;
  std::deque<Notebook> notebooks_;
};

}  // namespace verbatim::study
