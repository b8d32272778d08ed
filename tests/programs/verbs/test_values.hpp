// The values that the verbs test programs put into their QPs and work requests, and later check for.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace verbatim::test {

inline constexpr unsigned kAllRights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::uint8_t kPortNumber = 1;
inline constexpr std::uint8_t kHopLimit = 64;
inline constexpr std::uint32_t kQkey = 0x1234;
inline constexpr std::uint32_t kImmediateData = 0x01020304;
// A fetch-and-add adds the first value. A compare-and-swap replaces the first value with the second.
inline constexpr std::uint64_t kAtomicCompareAdd = 5;
inline constexpr std::uint64_t kAtomicSwap = 77;
// A UD receive buffer starts with room for the global routing header.
inline constexpr std::uint32_t kGrhBytes = 40;

// Returns a work request without a scatter list. It has valid fields for any opcode of a connected QP.
inline ibv_send_wr make_work_request(ibv_wr_opcode opcode, std::uint64_t remote_address, std::uint32_t rkey) {
  ibv_send_wr request{};
  request.opcode = opcode;
  request.imm_data = kImmediateData;
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    request.wr.atomic = {
        .remote_addr = remote_address, .compare_add = kAtomicCompareAdd, .swap = kAtomicSwap, .rkey = rkey};
  } else {
    request.wr.rdma = {.remote_addr = remote_address, .rkey = rkey};
  }
  return request;
}

}  // namespace verbatim::test
