// The checker finds bugs in how programs use RDMA queues and buffers, even when a run's data comes out right.
// It observes every process that has a QP or a kernel, and never changes the simulation. This class receives
// the events of the memory, GPU and NIC models, and passes them to the rules in rules/.
#pragma once

#include "emu/check/rules/queue_rules.hpp"

namespace verbatim::check {

class Checker final : public memory::Observer, public gpu::Observer, public nic::Observer {
 public:
  // `has_guests` says whether virtual machines, whose QPs the checker cannot see, have joined the fabric.
  Checker(const sim::Scheduler& scheduler, std::uint32_t nic_count, bool has_guests)
      : ledger_(scheduler, nic_count, has_guests) {}

  Ledger& ledger() { return ledger_; }
  // Makes the checks that are due at a kernel's end, for a run that has hung or timed out with kernels
  // running.
  void check_stopped_run(bool has_hung);

  // memory::Observer
  void accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                std::uint64_t size, bool is_write) override;
  void unmapping(const memory::AddressSpace& space, const memory::Region& region) override;
  void closing(const memory::AddressSpace& space) override { ledger_.on_process_exit(space); }

  // gpu::Observer
  void on_launch_enqueued(const gpu::Launch& launch) override;
  void on_launch_started(const gpu::Launch& launch) override;
  void on_launch_ended(const gpu::Launch& launch, bool ran_to_completion) override;
  void on_kernel_access(const gpu::Access& access) override;
  void on_mmio_store(const gpu::Access& access, std::span<const std::byte> data) override;
  void on_release_fence(const gpu::Warp& warp, gpu::LaneMask lanes, gpu::Scope scope) override;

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
  void check_queue_stores(TrackedProcess& process, const gpu::Access& access, Location start,
                          const PagePart& part);

  Ledger ledger_;
  DataRules data_rules_{ledger_};
  QueueRules queue_rules_{ledger_, data_rules_};
  // A kernel's doorbell raises three events: on_mmio_store, then doorbell if the NIC accepts the store, and
  // then on_kernel_access. The first event sets this member, and the next one consumes it. So if it is still
  // set in on_kernel_access, the NIC has ignored the doorbell.
  std::optional<KernelDoorbell> pending_doorbell_;
};

}  // namespace verbatim::check
