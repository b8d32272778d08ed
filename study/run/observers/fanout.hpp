// Lets several observers watch the hardware, which knows of one.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "emu/fabric/observer.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/observer.hpp"

namespace verbatim::study {

class Fanout final : public fabric::Observer, public nic::Observer, public gpu::Observer {
 public:
  // They hear of each event in this order.
  template <class T>
  void add(T& observer) {
    if constexpr (std::is_base_of_v<fabric::Observer, T>) fabric_.push_back(&observer);
    if constexpr (std::is_base_of_v<nic::Observer, T>) nic_.push_back(&observer);
    if constexpr (std::is_base_of_v<gpu::Observer, T>) gpu_.push_back(&observer);
  }
  void clear() {
    fabric_.clear();
    nic_.clear();
    gpu_.clear();
  }

  bool follows_packets() const override {
    return std::ranges::any_of(fabric_, &fabric::Observer::follows_packets);
  }
  void sent(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* each : fabric_) each->sent(port, packet);
  }
  void delivered(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* each : fabric_) each->delivered(port, packet);
  }
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override {
    for (auto* each : fabric_) each->dropped(port, packet, reason);
  }
  void marked(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* each : fabric_) each->marked(port, packet);
  }
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override {
    for (auto* each : fabric_) each->paused(port, priority, quanta);
  }
  void stormed(const fabric::Queue& queue) override {
    for (auto* each : fabric_) each->stormed(queue);
  }
  void deadlocked(std::span<const fabric::Queue> cycle) override {
    for (auto* each : fabric_) each->deadlocked(cycle);
  }
  void created(const nic::QueuePair& qp) override {
    for (auto* each : nic_) each->created(qp);
  }
  void destroying(const nic::QueuePair& qp) override {
    for (auto* each : nic_) each->destroying(qp);
  }
  void doorbell(const nic::QueuePair& qp) override {
    for (auto* each : nic_) each->doorbell(qp);
  }
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override {
    for (auto* each : nic_) each->fetched(qp, wqe);
  }
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override {
    for (auto* each : nic_) each->executing(qp, request, receive, offset);
  }
  void retransmitted(const nic::QueuePair& qp) override {
    for (auto* each : nic_) each->retransmitted(qp);
  }
  void cnp_received(const nic::QueuePair& qp) override {
    for (auto* each : nic_) each->cnp_received(qp);
  }
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override {
    for (auto* each : nic_) each->completed(qp, completion);
  }
  void cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) override {
    for (auto* each : nic_) each->cq_overrun(qp, cq);
  }
  void faulted(const gpu::ThreadPlace& place, const gpu::Fault& fault) override {
    for (auto* each : gpu_) each->faulted(place, fault);
  }
  void enqueued(const gpu::Launch& launch) override {
    for (auto* each : gpu_) each->enqueued(launch);
  }
  void started(const gpu::Launch& launch) override {
    for (auto* each : gpu_) each->started(launch);
  }
  void ended(const gpu::Launch& launch, bool whole) override {
    for (auto* each : gpu_) each->ended(launch, whole);
  }
  void accessed(const gpu::Access& access) override {
    for (auto* each : gpu_) each->accessed(access);
  }
  void storing_to_device(const gpu::Access& access, std::span<const std::byte> data) override {
    for (auto* each : gpu_) each->storing_to_device(access, data);
  }
  void released(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) override {
    for (auto* each : gpu_) each->released(warp, lanes, scope);
  }

 private:
  std::vector<fabric::Observer*> fabric_;
  std::vector<nic::Observer*> nic_;
  std::vector<gpu::Observer*> gpu_;
};

}  // namespace verbatim::study
