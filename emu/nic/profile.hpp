// The PCIe and processing costs of each generation of NIC.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "emu/sim/units.hpp"

namespace verbatim::nic {

struct Profile {
  std::string_view name;
  std::uint16_t pci_device = 0x1021;
  std::uint8_t pcie_gigatransfers = 32;  // per second, on each of 16 lanes

  // Latencies. They overlap from one WQE or packet to the next.
  Time doorbell{};   // from the doorbell's store until the NIC could send, if it had the WQE and its data
  Time wqe_fetch{};  // to fetch the first WQE after a doorbell, unless BlueFlame brought it
  Time host_read{};  // to read the first payload from host memory, unless it is inline
  Time gpu_read{};   // the same from GPU memory
  Time pipeline{};   // from a packet's arrival until its payload is in memory
  Time cqe_write{};  // from a completion until its CQE is in memory

  // Limits on throughput.
  Time message_gap{};            // between the starts of two messages of one QP
  Time post{};                   // the CPU's time for one work request; charged only with `--clock simulated`
  std::uint32_t ack_every = 16;  // a requester asks for an ACK at least once in this many packets
  Rate pcie{};                   // of payload, in each direction; 0 means no limit
  Time engine_gap{};             // between the starts of any two messages of the NIC
  Time long_read{};              // the extra delay of the response to a read of 64 KiB or more

  // A shorter read gets a proportional part of `long_read`.
  constexpr Time long_read_delay(std::uint32_t bytes) const {
    constexpr std::uint32_t kLongReadBytes = 64 << 10;
    return long_read * std::min(bytes, kLongReadBytes) / kLongReadBytes;
  }
};

// For 16 lanes with 128b/130b coding, and packets of 256 bytes with 24 bytes of overhead (PCI Express base
// specification).
constexpr Rate pcie_payload_rate(double gigatransfers) {
  return Rate::gbps(gigatransfers * 16 * 128 / 130 * 256 / 280);
}

// docs/validation.md names the sources in full, and shows how close these figures come.
//
// Fitted to measurements:
// - `doorbell`, with `pipeline` and `post`, to the latency of a small inline write;
// - `host_read` to the step in latency beyond the inline limit;
// - `pipeline`, with `cqe_write`, to how much longer a read takes;
// - `gpu_read` to the rise in latency from host memory to GPU memory.
// For the ConnectX-7, all of these come from the Loom experiments. So does `long_read`, whose cause is
// unknown. For the ConnectX-5, the first two come from the AI networking academy's lab. For the ConnectX-6,
// their sum comes from Azure's read latency. The rest are estimates.
//
// From other sources:
// - `ack_every`: a ConnectX-5 in that lab acknowledged about one packet in 14.
// - `post`: one core posts 5.2 million messages a second in the azure-hc-vm-example log.
//
// Estimates: `wqe_fetch`, as one more read of host memory; `message_gap`; and `engine_gap`, which is given in
// picoseconds, from the rated 330, 215 and 148 million messages a second.
//
// The profile "ideal" has no delays and no limits.
inline constexpr std::array<Profile, 4> kProfiles{{
    {.name = "connectx7",
     .pci_device = 0x1021,
     .pcie_gigatransfers = 32,
     .doorbell = 750ns,
     .wqe_fetch = 550ns,
     .host_read = 550ns,
     .gpu_read = 1250ns,
     .pipeline = 450ns,
     .cqe_write = 100ns,
     .message_gap = 40ns,
     .post = 200ns,
     .pcie = pcie_payload_rate(32),
     .engine_gap = Time(3030),
     .long_read = 3000ns},
    {.name = "connectx6",
     .pci_device = 0x101b,
     .pcie_gigatransfers = 16,
     .doorbell = 500ns,
     .wqe_fetch = 750ns,
     .host_read = 750ns,
     .gpu_read = 1450ns,
     .pipeline = 400ns,
     .cqe_write = 100ns,
     .message_gap = 50ns,
     .post = 200ns,
     .pcie = pcie_payload_rate(16),
     .engine_gap = Time(4650)},
    {.name = "connectx5",
     .pci_device = 0x1017,
     .pcie_gigatransfers = 8,
     .doorbell = 480ns,
     .wqe_fetch = 750ns,
     .host_read = 750ns,
     .gpu_read = 1450ns,
     .pipeline = 380ns,
     .cqe_write = 100ns,
     .message_gap = 60ns,
     .post = 200ns,
     .pcie = pcie_payload_rate(8),
     .engine_gap = Time(6760)},
    {.name = "ideal"},
}};
inline constexpr const Profile& kIdealProfile = kProfiles.back();

}  // namespace verbatim::nic
