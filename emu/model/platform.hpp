// The memory operations, doorbell and clock on which gdaki's datapath runs in a `model` rank, which is a rank
// that lives inside the simulator. device/detail/host_platform.hpp says what each function must do.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/detail/queue_pair.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::model {

// A rank and its NIC never run at the same time, so plain loads and stores are enough.
struct Platform {
  static constexpr bool kShared = false;
  static constexpr bool kOwnSendCq = false;  // all queues of the rank share one SendCq

  static std::uint64_t load(const std::uint64_t* word) { return *word; }
  static void store(std::uint64_t* word, std::uint64_t value) { *word = value; }
  static void release(std::uint32_t* word, std::uint32_t value) { *word = value; }
  static void atomic_max(std::uint64_t* word, std::uint64_t value) { *word = std::max(*word, value); }
  static std::uint32_t load_system(const std::uint32_t* word) { return *word; }
  template <class T>
  static T acquire(const T* word) {
    return *word;
  }
  static void fence(bool /*system_scope*/) {}
  static void store_system(std::uint32_t* word, std::uint32_t value) { *word = value; }
  // There is no doorbell page. A doorbell is a direct call to the NIC model.
  void ring(std::uint64_t* /*doorbell*/, gdaki::BigEndian32 first, gdaki::BigEndian32 second) const {
    nic.doorbell(uar, std::uint64_t{second.bits} << 32 | first.bits);
  }
  void blueflame(std::uint64_t* doorbell, const gdaki::WqeSegment* wqe) const {
    ring(doorbell, wqe->first, wqe->second);
  }
  std::uint64_t now_ns() const { return static_cast<std::uint64_t>((nic.now() - epoch) / 1ns); }

  nic::Nic& nic;
  std::uint32_t uar;
  Time epoch{};  // the simulated time at which the rank started
};

}  // namespace verbatim::model
