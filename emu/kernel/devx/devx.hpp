// What the files of the DEVX commands share.
#pragma once

#include <bit>
#include <cstdint>

#include "emu/kernel/devx/mailbox.hpp"
#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs::devx {

enum Opcode : std::uint16_t {
  kQueryHcaCap = 0x100,
  kCreateMkey = 0x200,
  kCreateCq = 0x400,
  kCreateQp = 0x500,
  kRst2InitQp = 0x502,
  kInit2RtrQp = 0x503,
  kRtr2RtsQp = 0x504,
  kRts2RtsQp = 0x505,
  k2ErrQp = 0x507,
  k2RstQp = 0x50a,
  kQueryQp = 0x50b,
  kInit2InitQp = 0x50e,
  kCreateDct = 0x710,
  kQueryRoceAddress = 0x760,
  kQueryLag = 0x842,
  kQueryHcaVportContext = 0x762,
  kAllocPd = 0x800,
  kAttachToMcg = 0x806,
  kCreateRmp = 0x90c,
};

inline std::uint64_t log_of(std::uint32_t value) {
  return static_cast<std::uint64_t>(std::bit_width(value / 2));
}

// devx_mkey.cpp
Object create_mkey(Context& context, const Bits& in);

// devx_queues.cpp
Object create(Context& context, const Bits& in);
void modify_qp(Context& context, const nic::QueuePair& qp, const Bits& in);
void query_qp(const nic::QueuePair& qp, const Bits& fields);

}  // namespace verbatim::kernel::uverbs::devx
