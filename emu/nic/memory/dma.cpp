#include "emu/nic/memory/dma.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace verbatim::nic {

using fabric::Packet;

template <class Move>
bool Dma::for_each_piece(const ScatterList& list, std::uint64_t offset, std::uint32_t length, Move move) {
  std::uint32_t done = 0;
  for (auto segment = list.segments.begin(); done < length && segment != list.segments.end(); ++segment) {
    if (offset >= segment->length) {
      offset -= segment->length;
      continue;
    }
    const auto size =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(length - done, segment->length - offset));
    if (!move(*segment, Piece{offset, done, size})) return false;
    done += size;
    offset = 0;
  }
  return done == length;
}

std::uint64_t Dma::following(const Segment& segment, Piece piece, const Packet& packet) {
  return traits(packet.opcode).last ? 0 : segment.length - piece.in_segment - piece.length;
}

bool Dma::read(const Segment& segment, std::uint8_t access, Piece piece, Packet& packet) const {
  const auto mapping =
      keys_.resolve(segment.key, domain_, segment.address + piece.in_segment, piece.length, access);
  if (!mapping) return false;
  return mapping->sizes_only ||
         mapping->space->read(mapping->address,
                              std::span(packets_.payload_of(packet)).subspan(piece.in_packet, piece.length),
                              {memory::Actor::Kind::kNic, domain_.qp}, following(segment, piece, packet));
}

bool Dma::write(const Segment& segment, std::uint8_t access, Piece piece, const Packet& packet) const {
  const auto mapping =
      keys_.resolve(segment.key, domain_, segment.address + piece.in_segment, piece.length, access);
  if (!mapping) return false;
  const bool ends = traits(packet.opcode).last && piece.in_packet + piece.length == packet.payload_bytes;
  if (mapping->sizes_only && ends) mapping->space->note_landed(mapping->address + piece.length);
  return mapping->sizes_only || packet.payload == nullptr ||
         mapping->space->write(
             mapping->address, std::span(*packet.payload).subspan(piece.in_packet, piece.length),
             {memory::Actor::Kind::kNic, domain_.qp},
             ends ? memory::Extent::kWhole : memory::Extent::kPartial, following(segment, piece, packet));
}

bool Dma::gather(const ScatterList& list, std::uint64_t offset, Packet& packet) const {
  return for_each_piece(list, offset, packet.payload_bytes, [&](const Segment& segment, Piece piece) {
    if (!segment.is_inline) return read(segment, kLocalRead, piece, packet);
    std::memcpy(&packets_.payload_of(packet)[piece.in_packet],
                &list.inline_data[segment.address + piece.in_segment], piece.length);
    return true;
  });
}

bool Dma::scatter(const ScatterList& list, std::uint64_t offset, const Packet& packet) const {
  return for_each_piece(list, offset, packet.payload_bytes, [&](const Segment& segment, Piece piece) {
    return write(segment, kLocalWrite, piece, packet);
  });
}

bool Dma::scatter_word(const ScatterList& list, std::uint64_t word, std::uint32_t size) const {
  if (size == 4) word = htobe32(static_cast<std::uint32_t>(word));
  return scatter_bytes(list, std::as_bytes(std::span(&word, 1)).first(size));
}

bool Dma::scatter_bytes(const ScatterList& list, std::span<const std::byte> bytes) const {
  return for_each_piece(
      list, 0, static_cast<std::uint32_t>(bytes.size()), [&](const Segment& segment, Piece piece) {
        const auto mapping = keys_.resolve(segment.key, domain_, segment.address, piece.length, kLocalWrite);
        return mapping &&
               mapping->space->write(mapping->address, bytes.subspan(piece.in_packet, piece.length),
                                     {memory::Actor::Kind::kNic, domain_.qp});
      });
}

// A transfer of no bytes ignores its key.
bool Dma::read_remote(const Segment& segment, std::uint64_t offset, Packet& packet) const {
  return packet.payload_bytes == 0 || read(segment, kRemoteRead, {offset, 0, packet.payload_bytes}, packet);
}

bool Dma::write_remote(const Segment& segment, std::uint64_t offset, const Packet& packet) const {
  return packet.payload_bytes == 0 || write(segment, kRemoteWrite, {offset, 0, packet.payload_bytes}, packet);
}

}  // namespace verbatim::nic
