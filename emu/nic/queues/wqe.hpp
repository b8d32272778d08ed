// Reads mlx5 work queue entries out of a ring. Nothing in them is trusted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/fabric/packet/atomic.hpp"
#include "emu/nic/commands.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/queues/completion.hpp"

namespace verbatim::nic {

struct Segment {
  Address address;
  std::uint32_t length;
  std::uint32_t key;
  bool is_inline;  // then `address` is an offset into the WQE's inline data
};

struct ScatterList {
  std::vector<Segment> segments;
  std::vector<std::byte> inline_data;
  std::uint64_t length = 0;

  void clear();
};

struct SendWqe {
  WqeIndex index;
  WqeOpcode opcode = WqeOpcode::kNop;
  Syndrome error = Syndrome::kNone;  // if it is malformed
  std::uint8_t blocks = 1;
  // These three as its control segment has them.
  WqeIndex own_index;
  std::uint32_t own_qp = 0;
  std::uint8_t modifier = 0;
  bool signaled = false;
  bool fenced = false;
  bool solicited = false;
  std::uint32_t immediate = 0;  // in network order
  std::uint32_t rkey = 0;
  std::uint32_t xrc_srq = 0;
  Address remote_address = 0;
  ScatterList data;
  std::uint8_t atomic_bytes = 8;
  fabric::AtomicOperands atomic;
  std::uint32_t awaited_cq = 0;  // a WAIT holds its queue until this CQ has written the entry `awaited_index`
  std::uint32_t awaited_index = 0;
  Path path;  // these three on UD and DC
  std::uint32_t remote_qp = 0;
  std::uint64_t key = 0;
  Binding binding;
};

struct ReceiveWqe {
  WqeIndex index;
  bool readable = false;
  std::uint32_t pd = 0;
  std::uint32_t cq = 0;  // these two of an XRC SRQ
  std::uint32_t user_index = 0;
  ScatterList data;
};

// Both reuse the storage of their last argument.
void fetch_send(const QpSpec& qp, std::uint32_t qp_number, WqeIndex index, SendWqe& wqe);
[[nodiscard]] bool fetch_scatter_list(const memory::AddressSpace& space, Address entry, std::uint32_t size,
                                      const memory::Actor& actor, ScatterList& list);

// How many WQEs lie between two indexes of a send queue.
std::uint32_t count_wqes(const QpSpec& qp, WqeIndex first, WqeIndex end);

// The two words of a QP's doorbell record.
enum class Record : std::uint8_t { kReceive = 0, kSend = 4 };
std::optional<WqeIndex> read_record(const QpSpec& qp, std::uint32_t qp_number, Record word);

}  // namespace verbatim::nic
