// One host: a NIC, a GPU, and the PCIe path by which the GPU reaches the NIC's doorbells.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "emu/gpu/gpu.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::machine {

inline constexpr std::uint8_t kGpuPciBus = 0x8a;
inline constexpr std::uint8_t kNicPciBus = 0x8b;

struct Host {
  Host(fabric::Medium& medium, fabric::HostId id, nic::NicSpec spec)
      : nic(medium, id, std::move(spec)), gpu(medium.scheduler, id, {}) {}

  nic::Nic nic;
  gpu::Gpu gpu;
};

// A user access region of the NIC, or the part of one from `start` on, as the target of a GPU's stores.
class DoorbellWindow final : public memory::Device {
 public:
  static constexpr std::uint64_t kPageSize = 4096;
  static constexpr std::uint64_t kFirstRegister = 0x800;
  static constexpr std::uint64_t kRegisterStride = 0x100;
  static constexpr std::uint64_t kRegisters = 4;

  DoorbellWindow(nic::Nic& nic, std::uint32_t uar, std::uint64_t start)
      : nic_(nic), uar_(uar), start_(start) {}

  // The rest of a BlueFlame copy is ignored: the ring holds the same WQE.
  void store(std::uint64_t offset, std::span<const std::byte> data) override {
    const std::uint64_t at = start_ + offset - kFirstRegister;
    std::uint64_t control = 0;
    if (at >= kRegisters * kRegisterStride || at % kRegisterStride != 0 || data.size() < sizeof control)
      return;
    std::memcpy(&control, data.data(), sizeof control);
    nic_.doorbell(uar_, control);
  }

 private:
  nic::Nic& nic_;
  std::uint32_t uar_;
  std::uint64_t start_;
};

}  // namespace verbatim::machine
