#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "emu/sim/units.hpp"

namespace verbatim::nic {

// The PCIe and processing costs of one generation of NIC. Those up to `cqe_write` are latencies, which
// overlap from one WQE or packet to the next.
struct Profile {
  std::string_view name;
  std::uint16_t pci_device = 0x1021;
  std::uint8_t pcie_gigatransfers = 32;  // of each of 16 lanes
  Time doorbell{};                       // from the store until the NIC can send, had it the WQE and its data
  Time wqe_fetch{};                      // of the first WQE behind a doorbell, unless BlueFlame brought it
  Time host_read{};                      // of the first payload from host memory, unless it is inline
  Time gpu_read{};                       // the same from GPU memory
  Time pipeline{};                       // from a packet's arrival until its payload is in memory
  Time cqe_write{};
  Time message_gap{};  // between the starts of two messages of one QP
  Time post{};         // what the CPU spends on one work request; charged only when the programs' clocks are
                       // simulated
  std::uint32_t ack_every = 16;
  Rate pcie{};        // of payload, each way; 0 for no limit
  Time engine_gap{};  // between the starts of any two messages
  Time long_read{};   // what the response to a read of 64 KiB or more waits longer; less in proportion
};

// Of 16 lanes with 128b/130b coding, and packets of 256 bytes with 24 around them (PCI Express base
// specification).
constexpr Rate pcie_payload_rate(double gigatransfers) {
  return Rate::gbps(gigatransfers * 16 * 128 / 130 * 256 / 280);
}

// docs/validation.md names the sources in full, and shows how close these come.
//
// Fitted: `doorbell` with `pipeline` and `post` to a small inline write's latency, `host_read` to the step
// beyond the inline limit, `pipeline` with `cqe_write` to what a read takes more, and `gpu_read` to the same
// from GPU memory. For the ConnectX-7 all come from the Loom experiments, as does `long_read`, whose cause is
// unknown. For the ConnectX-5 the first two come from the AI networking academy's lab, and for the ConnectX-6
// their sum from Azure's read latency; the rest are estimates.
//
// Counted: a ConnectX-5 in that lab acknowledged about one packet in 14.
// Published: `post` is one core's 5.2 million messages a second, in the azure-hc-vm-example log.
// Estimates: `wqe_fetch`, as one more read of host memory; `message_gap`; and `engine_gap`, from the rated
// 148, 215 and 330 million messages a second.
inline constexpr std::array<Profile, 4> kProfiles{{
    {"connectx7", 0x1021, 32, 750ns, 550ns, 550ns, 1250ns, 450ns, 100ns, 40ns, 200ns, 16,
     pcie_payload_rate(32), Time(3030), 3000ns},
    {"connectx6", 0x101b, 16, 500ns, 750ns, 750ns, 1450ns, 400ns, 100ns, 50ns, 200ns, 16,
     pcie_payload_rate(16), Time(4650)},
    {"connectx5", 0x1017, 8, 480ns, 750ns, 750ns, 1450ns, 380ns, 100ns, 60ns, 200ns, 16, pcie_payload_rate(8),
     Time(6760)},
    {"ideal"},
}};
inline constexpr const Profile& kIdealProfile = kProfiles.back();

}  // namespace verbatim::nic
