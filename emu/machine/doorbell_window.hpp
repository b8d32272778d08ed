// The PCIe path by which a GPU reaches a NIC's doorbells.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "emu/memory/address_space.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::machine {

// A user access region of the NIC, or the part of one from `start` on, as the target of a GPU's stores.
class DoorbellWindow final : public memory::Device {
 public:
  static constexpr std::uint64_t kPageSize = 4096;
  static constexpr std::uint64_t kFirstRegister = 0x800;
  static constexpr std::uint64_t kRegisterStride = 0x100;
  static constexpr std::uint64_t kRegisters = 4;

  DoorbellWindow(nic::Nic& nic, std::uint32_t uar, std::uint64_t start)
      : nic_(nic), uar_(uar), start_(start) {}

  // Of a BlueFlame copy, only the fact counts: the ring holds the same WQE.
  void store(std::uint64_t offset, std::span<const std::byte> data) override {
    const std::uint64_t at = start_ + offset - kFirstRegister;
    if (at >= kRegisters * kRegisterStride || data.size() < sizeof control_) return;
    if (at % kRegisterStride == 0) {
      std::memcpy(&control_, data.data(), sizeof control_);
      nic_.doorbell(uar_, control_);
    }
    if (at % kRegisterStride + data.size() == nic::kBasicBlock) nic_.blueflame(uar_, control_);
  }

 private:
  nic::Nic& nic_;
  std::uint32_t uar_;
  std::uint64_t start_;
  std::uint64_t control_ = 0;  // as last stored
};

}  // namespace verbatim::machine
