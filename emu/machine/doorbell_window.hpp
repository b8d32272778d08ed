// Lets a GPU kernel ring a NIC's doorbells. When a program registers a UAR (user access region) page with
// CUDA, a DoorbellWindow is mapped at that address, and passes the GPU's stores on to the NIC.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "emu/memory/address_space.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::machine {

class DoorbellWindow final : public memory::MmioDevice {
 public:
  static constexpr std::uint64_t kPageSize = 4096;
  // The send doorbell registers, which are also the BlueFlame buffers, are in the second half of the page.
  static constexpr std::uint64_t kFirstRegisterOffset = 0x800;
  static constexpr std::uint64_t kRegisterStride = 0x100;
  static constexpr std::uint64_t kRegisterCount = 4;

  // The window covers the UAR page from `start_offset` onwards.
  DoorbellWindow(nic::Nic& nic, std::uint32_t uar, std::uint64_t start_offset)
      : nic_(nic), uar_(uar), start_offset_(start_offset) {}

  void store(std::uint64_t offset, std::span<const std::byte> data) override {
    // An offset before the first register wraps around, and so is out of range too.
    const std::uint64_t offset_in_registers = start_offset_ + offset - kFirstRegisterOffset;
    if (offset_in_registers >= kRegisterCount * kRegisterStride || data.size() < sizeof last_doorbell_)
      return;
    const std::uint64_t offset_in_register = offset_in_registers % kRegisterStride;
    if (offset_in_register == 0) {
      std::memcpy(&last_doorbell_, data.data(), sizeof last_doorbell_);
      nic_.doorbell(uar_, last_doorbell_);
    }
    // With BlueFlame, a program stores the whole WQE to the register. The NIC needs to know only that its
    // first 64 bytes have arrived, because the send ring holds the same WQE.
    if (offset_in_register + data.size() == nic::kBasicBlockBytes) nic_.blueflame(uar_, last_doorbell_);
  }

 private:
  nic::Nic& nic_;
  std::uint32_t uar_;
  std::uint64_t start_offset_;
  std::uint64_t last_doorbell_ = 0;  // the first 8 bytes of a WQE's control segment
};

}  // namespace verbatim::machine
