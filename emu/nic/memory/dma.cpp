#include "emu/nic/memory/dma.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace verbatim::nic {

using fabric::Packet;

template <class Move>
bool Dma::for_each_piece(const ScatterList& list, std::uint64_t offset, std::uint32_t length, Move move) {
  std::uint32_t moved = 0;
  for (auto segment = list.segments.begin(); moved < length && segment != list.segments.end(); ++segment) {
    if (offset >= segment->length) {
      offset -= segment->length;
      continue;
    }
    const auto size =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(length - moved, segment->length - offset));
    if (!move(*segment, Piece{.segment_offset = offset, .packet_offset = moved, .length = size}))
      return false;
    moved += size;
    offset = 0;
  }
  return moved == length;
}

std::uint64_t Dma::bytes_after(const Segment& segment, Piece piece, const Packet& packet) {
  return packet.part.is_last ? 0 : segment.length - piece.segment_offset - piece.length;
}

bool Dma::read(const Segment& segment, std::uint8_t access, Piece piece, Packet& packet) const {
  const auto mapping =
      keys_.resolve(segment.key, accessor_, segment.address + piece.segment_offset, piece.length, access);
  if (!mapping) return false;
  // The memory of a `model` rank has a size but no contents, so there is nothing to copy.
  if (mapping->sizes_only) return true;
  const auto bytes = std::span(packets_.payload_of(packet)).subspan(piece.packet_offset, piece.length);
  return mapping->space->read(mapping->address, bytes, nic_actor(accessor_.qp),
                              bytes_after(segment, piece, packet));
}

bool Dma::write(const Segment& segment, std::uint8_t access, Piece piece, const Packet& packet) const {
  const auto mapping =
      keys_.resolve(segment.key, accessor_, segment.address + piece.segment_offset, piece.length, access);
  if (!mapping) return false;
  const bool ends_message = packet.part.is_last && piece.packet_offset + piece.length == packet.payload_bytes;
  // Memory without contents has no word that its rank could watch, so the rank is told of the arrival
  // instead.
  if (mapping->sizes_only && ends_message)
    mapping->space->notify_message_arrived(mapping->address + piece.length);
  if (mapping->sizes_only || packet.payload == nullptr) return true;
  const auto bytes = std::span(*packet.payload).subspan(piece.packet_offset, piece.length);
  return mapping->space->write(mapping->address, bytes, nic_actor(accessor_.qp),
                               ends_message ? memory::WriteKind::kFinal : memory::WriteKind::kPartial,
                               bytes_after(segment, piece, packet));
}

bool Dma::gather(const ScatterList& list, std::uint64_t offset, Packet& packet) const {
  return for_each_piece(list, offset, packet.payload_bytes, [&](const Segment& segment, Piece piece) {
    if (!segment.is_inline) return read(segment, kLocalRead, piece, packet);
    std::memcpy(&packets_.payload_of(packet)[piece.packet_offset],
                &list.inline_data[segment.address + piece.segment_offset], piece.length);
    return true;
  });
}

bool Dma::scatter(const ScatterList& list, std::uint64_t offset, const Packet& packet) const {
  return for_each_piece(list, offset, packet.payload_bytes, [&](const Segment& segment, Piece piece) {
    return write(segment, kLocalWrite, piece, packet);
  });
}

bool Dma::scatter_atomic_result(const ScatterList& list, std::uint64_t word, std::uint32_t size) const {
  if (size == sizeof(std::uint32_t)) word = htobe32(static_cast<std::uint32_t>(word));
  return scatter_bytes(list, std::as_bytes(std::span(&word, 1)).first(size));
}

bool Dma::scatter_bytes(const ScatterList& list, std::span<const std::byte> bytes) const {
  const auto write_piece = [&](const Segment& segment, Piece piece) {
    const auto mapping = keys_.resolve(segment.key, accessor_, segment.address, piece.length, kLocalWrite);
    return mapping &&
           mapping->space->write(mapping->address, bytes.subspan(piece.packet_offset, piece.length),
                                 nic_actor(accessor_.qp));
  };
  return for_each_piece(list, /*offset=*/0, static_cast<std::uint32_t>(bytes.size()), write_piece);
}

// In both of these, a transfer of no bytes ignores its key, as the specification requires.
bool Dma::read_remote(const Segment& segment, std::uint64_t offset, Packet& packet) const {
  const Piece piece{.segment_offset = offset, .packet_offset = 0, .length = packet.payload_bytes};
  return piece.length == 0 || read(segment, kRemoteRead, piece, packet);
}

bool Dma::write_remote(const Segment& segment, std::uint64_t offset, const Packet& packet) const {
  const Piece piece{.segment_offset = offset, .packet_offset = 0, .length = packet.payload_bytes};
  return piece.length == 0 || write(segment, kRemoteWrite, piece, packet);
}

}  // namespace verbatim::nic
