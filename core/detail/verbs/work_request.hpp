// Reads what device/wqe.hpp has written, in the terms of verbs. Not public.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "device/wqe.hpp"

namespace gdaki::detail {

struct WorkRequest {
  // `ring_key` covers the WQE itself, from which inline data is sent.
  WorkRequest(const WqeSegment* wqe, std::uint32_t ring_key);

  // Whether verbs have its like. Of the others, the atomics of 4 bytes use the fields of those of 8.
  bool is_plain() const {
    return opcode == kWrite || opcode == kSend || opcode == kRead || opcode == kCompareSwap ||
           opcode == kFetchAdd;
  }

  Opcode opcode;
  ibv_send_wr request{};
  ibv_sge data{};
  std::uint32_t awaited = 0;  // by a WAIT: the low half of a ticket
};

ibv_sge read_data_segment(const WqeSegment& segment);
Status status_of(const ibv_wc& completion);

}  // namespace gdaki::detail
