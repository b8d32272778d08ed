#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "emu/sim/units.hpp"

namespace verbatim::nic {

// The PCIe and processing costs of one generation of NIC. All are latencies that overlap from one WQE or
// packet to the next, except `message_gap`. PCIe bandwidth is not modelled.
struct Profile {
  std::string_view name;
  std::uint16_t pci_device;
  std::uint8_t pcie_gigatransfers;  // of each of 16 lanes
  Time doorbell;                    // from the store to the NIC
  Time wqe_fetch;                   // of the first WQE behind a doorbell
  Time host_read;                   // of the first payload from host memory
  Time gpu_read;                    // the same from GPU memory
  Time pipeline;  // a packet's processing at both ends and its write to memory, charged on arrival
  Time cqe_write;
  Time message_gap;  // between the starts of two messages of one QP
  Time post;  // what the CPU spends on one work request; charged only when the programs' clocks are simulated
  std::uint32_t ack_every;
};

// All times are estimates. They aim at the 1.1 to 1.9 us that perftest reports for a small write on these
// cards, and keep the extra 0.55 us that the Loom experiments (CX-7, H200) measured for a read of GPU memory.
// A ConnectX-5 was counted to acknowledge about one packet in 14.
inline constexpr std::array<Profile, 4> kProfiles{{
    {"connectx7", 0x1021, 32, 150ns, 400ns, 450ns, 1000ns, 500ns, 200ns, 40ns, 200ns, 16},
    {"connectx6", 0x101b, 16, 150ns, 450ns, 500ns, 1050ns, 550ns, 200ns, 50ns, 200ns, 16},
    {"connectx5", 0x1017, 8, 150ns, 400ns, 450ns, 1000ns, 450ns, 200ns, 60ns, 200ns, 16},
    {"ideal", 0x1021, 32, 0ns, 0ns, 0ns, 0ns, 0ns, 0ns, 0ns, 0ns, 16},
}};
inline constexpr const Profile& kIdealProfile = kProfiles.back();

}  // namespace verbatim::nic
