// Loads and stores: ld, ldu and st. In the templates, T is the type of one element of a vector.
#include <algorithm>
#include <cstring>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/memory_operand.hpp"
#include "emu/gpu/memory/memory_port.hpp"
#include "emu/memory/sparse_fill.hpp"

namespace verbatim::gpu::isa {
namespace {

constexpr std::size_t kMaxVectorElements = 4;

// Whether all the active lanes load the same bytes. In local memory, equal addresses are different bytes.
bool is_broadcast(Warp& warp, const Instruction& instruction, LaneMask active) {
  const LaneValues& bases = warp.values(instruction.address_base);
  const unsigned first_lane = first_lane_of(active);
  if (active == kAllLanes) {
    if (!is_uniform(bases)) return false;
  } else {
    u64 differing_bits = 0;
    for_each_lane(active, [&](unsigned lane) { differing_bits |= bases[lane] ^ bases[first_lane]; });
    if (differing_bits != 0) return false;
  }
  return window_of(operand_address(warp, instruction, first_lane)) != Window::kLocal;
}

// `source` holds the vectors of all 32 lanes, one after another.
template <class T>
void load_coalesced(Warp& warp, const Instruction& instruction, const std::byte* source,
                    std::size_t bytes_per_lane) {
  for (unsigned index = 0; index < instruction.element_count; ++index) {
    std::size_t offset = index * sizeof(T);
    for (u64& value : warp.values(instruction.outputs[index])) {
      T element;
      std::memcpy(&element, source + offset, sizeof element);
      value = to_bits(element);
      offset += bytes_per_lane;
    }
  }
}

template <class T>
void execute_load(Warp& warp, const Instruction& instruction, LaneMask active) {
  MemoryPort port(warp, instruction);
  const std::size_t bytes_per_lane = sizeof(T) * instruction.element_count;
  if (const std::byte* source = port.try_coalesce(active, bytes_per_lane, MemoryPort::Direction::kLoad)) {
    load_coalesced<T>(warp, instruction, source, bytes_per_lane);
    return;
  }
  const auto load_once_for = [&](LaneMask readers) {
    std::array<T, kMaxVectorElements> elements;
    port.load(readers, operand_address(warp, instruction, first_lane_of(readers)),
              std::as_writable_bytes(std::span(elements).first(instruction.element_count)));
    for (unsigned index = 0; index < instruction.element_count; ++index) {
      LaneValues& output = warp.values(instruction.outputs[index]);
      for_each_lane_vectorized(readers, [&](unsigned lane) { output[lane] = to_bits(elements[index]); });
    }
  };
  if (is_broadcast(warp, instruction, active)) {
    load_once_for(active);
  } else {
    for_each_lane(active, [&](unsigned lane) { load_once_for(lane_bit(lane)); });
  }
}

template <class T>
void store_coalesced(Warp& warp, const Instruction& instruction, std::byte* destination,
                     std::size_t bytes_per_lane) {
  // GPU memory takes none of the simulator's memory until it is written. Writing zeros over zeros would
  // change nothing, but would make Linux allocate the page.
  const auto is_zero_in_all_lanes = [&](Slot slot) {
    return warp.values(slot)[0] == 0 && is_uniform(warp.values(slot));
  };
  const bool stores_zeros =
      std::all_of(instruction.inputs.begin(), instruction.inputs.begin() + instruction.element_count,
                  is_zero_in_all_lanes);
  if (stores_zeros && memory::is_zero({destination, bytes_per_lane * kWarpSize})) return;
  for (unsigned index = 0; index < instruction.element_count; ++index) {
    std::size_t offset = index * sizeof(T);
    for (const u64 value : warp.values(instruction.inputs[index])) {
      const T element = from_bits<T>(value);
      std::memcpy(destination + offset, &element, sizeof element);
      offset += bytes_per_lane;
    }
  }
}

template <class T>
void execute_store(Warp& warp, const Instruction& instruction, LaneMask active) {
  MemoryPort port(warp, instruction);
  const std::size_t bytes_per_lane = sizeof(T) * instruction.element_count;
  if (std::byte* destination = port.try_coalesce(active, bytes_per_lane, MemoryPort::Direction::kStore)) {
    store_coalesced<T>(warp, instruction, destination, bytes_per_lane);
    return;
  }
  for_each_lane(active, [&](unsigned lane) {
    std::array<T, kMaxVectorElements> elements;
    for (unsigned index = 0; index < instruction.element_count; ++index)
      elements[index] = from_bits<T>(warp.values(instruction.inputs[index])[lane]);
    port.store(lane, operand_address(warp, instruction, lane),
               std::as_bytes(std::span(elements).first(instruction.element_count)));
  });
}

// Like for_integer_type(), but for any type that ld and st accept. A floating-point value is moved as an
// unsigned integer, and a 128-bit value as two of 64 bits.
template <class Choose>
Instruction::Execute for_element_type(const Type& type, Choose choose) {
  if (type.bytes == 1) return type.is_signed() ? choose(std::int8_t{}) : choose(std::uint8_t{});
  const Type integer_type{.name = type.is_signed() ? "s" : "u",
                          .bytes = std::min<u32>(type.bytes, sizeof(u64))};
  return for_integer_type(integer_type, choose);
}

std::size_t consume_vector_length(Decoder& decoder) {
  if (decoder.consume("v2")) return 2;
  if (decoder.consume("v4")) return 4;
  return 1;
}

// The registers that a load writes, or the values that a store reads.
struct DataOperands {
  Instruction::Slots slots{};
  u8 slot_count = 0;
};

// `resolve` returns the slot of one element.
template <class Resolve>
DataOperands decode_data_operands(Decoder& decoder, const Type& type, std::size_t operand_index,
                                  Resolve resolve) {
  const std::size_t vector_length = consume_vector_length(decoder);
  const auto elements = decoder.operand_items(operand_index);
  if (elements.size() != vector_length || (type.is_128_bit() && vector_length > 1))
    Decoder::reject("the number of values");
  if (type.is_128_bit()) {
    const Slot low_half = decoder.wide_register(elements[0]);
    return {.slots = {low_half, low_half + 1}, .slot_count = 2};
  }
  DataOperands data;
  for (const ptx::Operand& element : elements) data.slots.at(data.slot_count++) = resolve(element);
  return data;
}

// ld d, [address].
void decode_load(Decoder& decoder) {
  const Type type = decoder.consume_type();
  const auto resolve = [&](const ptx::Operand& element) { return decoder.destination(element); };
  const DataOperands data = decode_data_operands(decoder, type, /*operand_index=*/0, resolve);
  const Instruction::Execute execute = for_element_type(type, []<class T>(T) { return &execute_load<T>; });
  Instruction& instruction =
      emit_memory_access(decoder, execute, AccessType::Kind::kLoad, /*address_operand=*/1);
  instruction.outputs = data.slots;
  instruction.element_count = data.slot_count;
}

// st [address], a.
void decode_store(Decoder& decoder) {
  const Type type = decoder.consume_type();
  const auto resolve = [&](const ptx::Operand& element) { return decoder.source(element, type.name); };
  const DataOperands data = decode_data_operands(decoder, type, /*operand_index=*/1, resolve);
  const Instruction::Execute execute =
      for_element_type(type, []<class T>(T) { return &execute_store<std::make_unsigned_t<T>>; });
  Instruction& instruction =
      emit_memory_access(decoder, execute, AccessType::Kind::kStore, /*address_operand=*/0);
  instruction.inputs = data.slots;
  instruction.element_count = data.slot_count;
}

}  // namespace

bool decode_load_store(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  if (mnemonic == "ld" || mnemonic == "ldu") {
    decode_load(decoder);
  } else if (mnemonic == "st") {
    decode_store(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
