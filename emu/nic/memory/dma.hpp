// Moves payload between packets and registered memory. Keys are checked on every access, so a region that is
// deregistered in mid-message fails the rest of it.
#pragma once

#include <cstdint>

#include "emu/fabric/packet/packet.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/queues/wqe.hpp"

namespace verbatim::nic {

class Dma {
 public:
  Dma(const MemoryKeys& keys, fabric::PacketPool& packets, std::uint32_t pd, std::uint32_t qp)
      : keys_(keys), packets_(packets), domain_{pd, qp} {}

  // An SRQ brings its own protection domain.
  Dma in(std::uint32_t pd) const { return {keys_, packets_, pd, domain_.qp}; }

  std::optional<Mapping> resolve(const Segment& segment, std::uint8_t access) const {
    return keys_.resolve(segment.key, domain_, segment.address, segment.length, access);
  }

  // Each moves the packet's `payload_bytes`, from or to `offset` within the list or segment.
  [[nodiscard]] bool gather(const ScatterList& list, std::uint64_t offset, fabric::Packet& packet) const;
  [[nodiscard]] bool scatter(const ScatterList& list, std::uint64_t offset,
                             const fabric::Packet& packet) const;
  [[nodiscard]] bool read_remote(const Segment& segment, std::uint64_t offset, fabric::Packet& packet) const;
  [[nodiscard]] bool write_remote(const Segment& segment, std::uint64_t offset,
                                  const fabric::Packet& packet) const;
  // At the start of the list.
  [[nodiscard]] bool scatter_bytes(const ScatterList& list, std::span<const std::byte> bytes) const;
  // Places the result of an atomic. As on a ConnectX, one of 8 bytes is in host order and one of 4
  // big-endian.
  [[nodiscard]] bool scatter_word(const ScatterList& list, std::uint64_t word, std::uint32_t size) const;

 private:
  // Part of one segment, and where it lies in the packet.
  struct Piece {
    std::uint64_t in_segment;
    std::uint32_t in_packet;
    std::uint32_t length;
  };

  template <class Move>
  static bool for_each_piece(const ScatterList& list, std::uint64_t offset, std::uint32_t length, Move move);
  // How much of the segment later packets of the message may move.
  static std::uint64_t following(const Segment& segment, Piece piece, const fabric::Packet& packet);
  bool read(const Segment& segment, std::uint8_t access, Piece piece, fabric::Packet& packet) const;
  bool write(const Segment& segment, std::uint8_t access, Piece piece, const fabric::Packet& packet) const;

  const MemoryKeys& keys_;
  fabric::PacketPool& packets_;
  Domain domain_;
};

}  // namespace verbatim::nic
