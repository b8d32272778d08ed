// Watches the processes that have QPs or kernels, and reports the rules that they break. It changes nothing.
#pragma once

#include "emu/check/queue_rules.hpp"

namespace verbatim::check {

class Checker final : public memory::Observer, public gpu::Observer, public nic::Observer {
 public:
  Checker(const sim::Scheduler& scheduler, std::uint32_t nics, bool has_guests)
      : ledger_(scheduler, nics, has_guests) {}

  Ledger& ledger() { return ledger_; }
  // The run has stopped with kernels still running.
  void stop(bool hung);

  void accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                std::uint64_t size, bool write) override;
  void unmapping(const memory::AddressSpace& space, const memory::Region& region) override;
  void closing(const memory::AddressSpace& space) override { ledger_.close(space); }

  void enqueued(const gpu::Launch& launch) override;
  void started(const gpu::Launch& launch) override;
  void ended(const gpu::Launch& launch, bool whole) override;
  void accessed(const gpu::Access& access) override;
  void storing_to_device(const gpu::Access& access, std::span<const std::byte> data) override;
  void released(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) override;

  void created(const nic::QueuePair& qp) override;
  void destroying(const nic::QueuePair& qp) override;
  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override {
    data_.executing(qp, request, receive, offset);
  }
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;

 private:
  // A kernel's store to a doorbell register, while it is being made.
  struct Ringing {
    Site site;
    std::uint64_t control;
  };

  Ledger ledger_;
  DataRules data_{ledger_};
  QueueRules queues_{ledger_, data_};
  std::optional<Ringing> ringing_;
};

}  // namespace verbatim::check
