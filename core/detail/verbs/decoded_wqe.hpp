// Translates between the datapath's mlx5 formats and verbs, for the transport `verbs`. This decodes the WQEs
// that device/wqe.hpp writes.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "device/wqe.hpp"

namespace gdaki::detail {

// A send WQE, as a verbs work request.
struct DecodedWqe {
  // Inline data is sent from inside the WQE, so `ring_lkey` must be the key of the memory that holds the WQE.
  DecodedWqe(const WqeSegment* wqe, std::uint32_t ring_lkey);

  // Whether `request` can be posted as it is. The other WQEs must be emulated.
  bool has_verbs_equivalent() const {
    return opcode == kWrite || opcode == kSend || opcode == kRead || opcode == kCompareSwap ||
           opcode == kFetchAdd;
  }

  Opcode opcode;
  ibv_send_wr request{};  // A 4-byte atomic keeps its operands in the fields of the 8-byte atomic.
  ibv_sge data{};
  std::uint32_t awaited_ticket = 0;  // For a WAIT: the low 32 bits of the ticket that it waits for.
};

ibv_sge decode_data_segment(const WqeSegment& segment);
Status status_of(const ibv_wc& completion);

}  // namespace gdaki::detail
