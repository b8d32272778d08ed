// Moves payload between packets and registered memory, on behalf of one QP. Keys are checked at every access,
// so if a region is deregistered in the middle of a message, the rest of the message fails.
#pragma once

#include <cstdint>

#include "emu/fabric/packet/packet_pool.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/queues/wqe.hpp"

namespace verbatim::nic {

inline Segment segment_of(const fabric::RemoteRange& range) {
  return {.address = range.address, .length = range.length, .key = range.rkey};
}

// Each function that moves bytes returns false if a key, a bound or an access right forbids it.
class Dma {
 public:
  Dma(const MemoryKeys& keys, fabric::PacketPool& packets, Accessor accessor)
      : keys_(keys), packets_(packets), accessor_(accessor) {}

  std::optional<Mapping> resolve(const Segment& segment, std::uint8_t access) const {
    return keys_.resolve(segment.key, accessor_, segment.address, segment.length, access);
  }

  // These four move the packet's `payload_bytes`, from or to `offset` within the list or the segment. All
  // four access this NIC's own host. The first two serve a local WQE and need local access rights. The other
  // two serve a peer's request and need remote ones.
  [[nodiscard]] bool gather(const ScatterList& list, std::uint64_t offset, fabric::Packet& packet) const;
  [[nodiscard]] bool scatter(const ScatterList& list, std::uint64_t offset,
                             const fabric::Packet& packet) const;
  [[nodiscard]] bool read_remote(const Segment& segment, std::uint64_t offset, fabric::Packet& packet) const;
  [[nodiscard]] bool write_remote(const Segment& segment, std::uint64_t offset,
                                  const fabric::Packet& packet) const;

  // These two write at the start of the list.
  [[nodiscard]] bool scatter_bytes(const ScatterList& list, std::span<const std::byte> bytes) const;
  // As on a ConnectX, a result of 8 bytes is written in host order, and one of 4 bytes big-endian.
  [[nodiscard]] bool scatter_atomic_result(const ScatterList& list, std::uint64_t word,
                                           std::uint32_t size) const;

 private:
  // The part of one segment that one packet moves.
  struct Piece {
    std::uint64_t segment_offset;
    std::uint32_t packet_offset;
    std::uint32_t length;
  };

  template <class Move>
  static bool for_each_piece(const ScatterList& list, std::uint64_t offset, std::uint32_t length, Move move);
  // How much of the segment the later packets of the message may move. The address space uses this to combine
  // the system calls by which it reaches a process's memory.
  static std::uint64_t bytes_after(const Segment& segment, Piece piece, const fabric::Packet& packet);
  bool read(const Segment& segment, std::uint8_t access, Piece piece, fabric::Packet& packet) const;
  bool write(const Segment& segment, std::uint8_t access, Piece piece, const fabric::Packet& packet) const;

  const MemoryKeys& keys_;
  fabric::PacketPool& packets_;
  Accessor accessor_;
};

}  // namespace verbatim::nic
