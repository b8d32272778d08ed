// The fabric, the NICs and the GPUs each accept only one observer. ObserverList is an observer that forwards
// every event to several others.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "emu/fabric/observer.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/observer.hpp"

namespace verbatim::study {

class ObserverList final : public fabric::Observer, public nic::Observer, public gpu::Observer {
 public:
  // Subscribes `observer` to each interface that it implements. Observers are called in the order of
  // addition.
  template <class T>
  void add(T& observer) {
    if constexpr (std::is_base_of_v<fabric::Observer, T>) fabric_observers_.push_back(&observer);
    if constexpr (std::is_base_of_v<nic::Observer, T>) nic_observers_.push_back(&observer);
    if constexpr (std::is_base_of_v<gpu::Observer, T>) gpu_observers_.push_back(&observer);
  }
  void clear() {
    fabric_observers_.clear();
    nic_observers_.clear();
    gpu_observers_.clear();
  }

  bool wants_every_packet() const override {
    return std::ranges::any_of(fabric_observers_, &fabric::Observer::wants_every_packet);
  }
  void sent(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* observer : fabric_observers_) observer->sent(port, packet);
  }
  void delivered(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* observer : fabric_observers_) observer->delivered(port, packet);
  }
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override {
    for (auto* observer : fabric_observers_) observer->dropped(port, packet, reason);
  }
  void marked(const fabric::Port& port, const fabric::Packet& packet) override {
    for (auto* observer : fabric_observers_) observer->marked(port, packet);
  }
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override {
    for (auto* observer : fabric_observers_) observer->paused(port, priority, quanta);
  }
  void watchdog_fired(const fabric::Queue& queue) override {
    for (auto* observer : fabric_observers_) observer->watchdog_fired(queue);
  }
  void deadlocked(std::span<const fabric::Queue> cycle) override {
    for (auto* observer : fabric_observers_) observer->deadlocked(cycle);
  }

  void created(const nic::QueuePair& qp) override {
    for (auto* observer : nic_observers_) observer->created(qp);
  }
  void destroying(const nic::QueuePair& qp) override {
    for (auto* observer : nic_observers_) observer->destroying(qp);
  }
  void doorbell(const nic::QueuePair& qp) override {
    for (auto* observer : nic_observers_) observer->doorbell(qp);
  }
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override {
    for (auto* observer : nic_observers_) observer->fetched(qp, wqe);
  }
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override {
    for (auto* observer : nic_observers_) observer->executing(qp, request, receive, offset);
  }
  void retransmitted(const nic::QueuePair& qp) override {
    for (auto* observer : nic_observers_) observer->retransmitted(qp);
  }
  void cnp_received(const nic::QueuePair& qp) override {
    for (auto* observer : nic_observers_) observer->cnp_received(qp);
  }
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override {
    for (auto* observer : nic_observers_) observer->completed(qp, completion);
  }
  void cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) override {
    for (auto* observer : nic_observers_) observer->cq_overrun(qp, cq);
  }

  void on_fault(const gpu::ThreadLocation& place, const gpu::Fault& fault) override {
    for (auto* observer : gpu_observers_) observer->on_fault(place, fault);
  }
  void on_launch_enqueued(const gpu::Launch& launch) override {
    for (auto* observer : gpu_observers_) observer->on_launch_enqueued(launch);
  }
  void on_launch_started(const gpu::Launch& launch) override {
    for (auto* observer : gpu_observers_) observer->on_launch_started(launch);
  }
  void on_launch_ended(const gpu::Launch& launch, bool has_completed) override {
    for (auto* observer : gpu_observers_) observer->on_launch_ended(launch, has_completed);
  }
  void on_kernel_access(const gpu::Access& access) override {
    for (auto* observer : gpu_observers_) observer->on_kernel_access(access);
  }
  void on_mmio_store(const gpu::Access& access, std::span<const std::byte> data) override {
    for (auto* observer : gpu_observers_) observer->on_mmio_store(access, data);
  }
  void on_release_fence(const gpu::Warp& warp, gpu::LaneMask lanes, gpu::Scope scope) override {
    for (auto* observer : gpu_observers_) observer->on_release_fence(warp, lanes, scope);
  }

 private:
  std::vector<fabric::Observer*> fabric_observers_;
  std::vector<nic::Observer*> nic_observers_;
  std::vector<gpu::Observer*> gpu_observers_;
};

}  // namespace verbatim::study
