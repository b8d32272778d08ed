// The checker finds bugs in how programs use RDMA queues and buffers, even when a run's data comes out right.
// It observes every process that has a QP or a kernel, and never changes the simulation. This class receives
// the events of the memory, GPU and NIC models, and passes them to the rules in rules/.
#pragma once

#include "emu/check/rules/queue_rules.hpp"

namespace verbatim::check {

class Checker final : public memory::Observer, public gpu::Observer, public nic::Observer {
 public:
  Checker(const sim::Scheduler& scheduler, std::uint32_t nic_count, bool has_guests)
      : ledger_(scheduler, nic_count, has_guests) {}

  Ledger& ledger() { return ledger_; }
  // Makes the checks that are due at a kernel's end, for a run that has hung or timed out with kernels
  // running.
  void stop(bool has_hung);

  // memory::Observer
  void accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                std::uint64_t size, bool is_write) override;
  void unmapping(const memory::AddressSpace& space, const memory::Region& region) override;
  void closing(const memory::AddressSpace& space) override { ledger_.on_process_exit(space); }

  // gpu::Observer
  void enqueued(const gpu::Launch& launch) override;
  void started(const gpu::Launch& launch) override;
  void ended(const gpu::Launch& launch, bool ran_to_completion) override;
  void accessed(const gpu::Access& access) override;
  void storing_to_device(const gpu::Access& access, std::span<const std::byte> data) override;
  void released(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) override;

  // nic::Observer
  void created(const nic::QueuePair& qp) override;
  void destroying(const nic::QueuePair& qp) override;
  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override {
    data_rules_.on_request(qp, request, receive, offset);
  }
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;

 private:
  void check_queue_stores(Process& process, const gpu::Access& access, Location start, const PagePart& part);

  Ledger ledger_;
  DataRules data_rules_{ledger_};
  QueueRules queue_rules_{ledger_, data_rules_};
  // A kernel's doorbell raises three events: storing_to_device, then doorbell if the NIC accepts the store,
  // and then accessed. The first event sets this member, and the next one consumes it.
  std::optional<KernelDoorbell> pending_doorbell_;
};

}  // namespace verbatim::check
