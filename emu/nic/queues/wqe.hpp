// Reads mlx5 work queue entries (WQEs) out of a ring in the program's memory. Nothing in them is trusted. The
// layouts are those of rdma-core's mlx5dv.h. A send WQE is a series of 16-byte segments, in one or more
// 64-byte basic blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/fabric/packet/rdma_headers.hpp"
#include "emu/nic/commands.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/queues/completion.hpp"

namespace verbatim::nic {

// One entry of a scatter or gather list. Despite the name, it describes a range of memory, and is not one of
// the 16-byte segments of a WQE.
struct Segment {
  Address address;
  std::uint32_t length;
  std::uint32_t key;
  bool is_inline = false;  // then `address` is an offset into the list's inline data
};

struct ScatterList {
  std::vector<Segment> segments;
  std::vector<std::byte> inline_data;
  std::uint64_t length = 0;

  void clear();
};

// A decoded send WQE. Fields that its opcode does not use may hold values from an earlier WQE.
struct SendWqe {
  WqeIndex index;
  WqeOpcode opcode = WqeOpcode::kNop;
  Syndrome error = Syndrome::kNone;  // set if the WQE is malformed
  std::uint8_t blocks = 1;

  // From the control segment. A valid WQE states its own index and QP number correctly.
  WqeIndex stated_index;
  std::uint32_t stated_qp = 0;
  std::uint8_t modifier = 0;
  bool is_signaled = false;
  bool is_fenced = false;
  bool solicited = false;
  std::uint32_t immediate = 0;  // in network byte order
  std::uint32_t invalidate_key = 0;

  ScatterList data;
  // Writes, reads and atomics.
  Address remote_address = 0;
  std::uint32_t rkey = 0;
  std::uint8_t atomic_bytes = 8;
  fabric::AtomicHeader atomic;
  // A WAIT holds its queue until this CQ has written this entry.
  std::uint32_t awaited_cq = 0;
  std::uint32_t awaited_index = 0;
  // A UMR (user-mode memory registration) binds or invalidates a memory window.
  WindowBinding binding;

  // The destination, on XRC, UD and DC.
  std::uint32_t xrc_srq = 0;
  Path path;
  std::uint32_t remote_qp = 0;
  std::uint32_t qkey = 0;
  std::uint64_t dc_key = 0;
};

struct ReceiveWqe {
  WqeIndex index;
  bool is_readable = false;  // false if the ring is no longer mapped
  std::uint32_t pd = 0;
  // Only an XRC SRQ sets these two.
  std::uint32_t cq = 0;
  std::uint32_t user_index = 0;
  ScatterList data;
};

// These two fill their last argument, so that its storage is reused.
void fetch_send_wqe(const QpSpec& qp, std::uint32_t qp_number, WqeIndex index, SendWqe& wqe);
[[nodiscard]] bool fetch_scatter_list(const memory::AddressSpace& space, Address entry, std::uint32_t size,
                                      const memory::Actor& actor, ScatterList& list);

// The number of WQEs between two indexes of a send queue.
std::uint32_t count_wqes(const QpSpec& qp, WqeIndex first, WqeIndex end);

// The two counters of a QP's doorbell record, by their offsets.
enum class DoorbellCounter : std::uint8_t { kReceive = 0, kSend = 4 };
// Returns nothing if the record is no longer mapped.
std::optional<WqeIndex> read_doorbell_record(const QpSpec& qp, std::uint32_t qp_number,
                                             DoorbellCounter counter);

}  // namespace verbatim::nic
