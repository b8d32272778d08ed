// Helpers for writing instructions. The main one is lanewise<f>, which turns an ordinary function of one
// thread's operands into an Instruction::Execute:
//
//   u64 bit_and(u64 a, u64 b) { return a & b; }
//   decoder.emit_simple(&lanewise<bit_and>, type, /*source_count=*/2);
//
// Such functions call their operands a, b and c, as the PTX manual does.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "emu/gpu/isa/decoder.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu::isa {

// PTX's names for the unsigned types.
using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

// Reads the low bits of a register as a value of type T.
template <class T>
constexpr T from_bits(u64 bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<u32>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

// Returns the contents of a register that holds `value`. A signed integer is sign-extended.
template <class T>
constexpr u64 to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<u32>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<u64>(value);
  } else {
    return static_cast<u64>(value);
  }
}

namespace detail {

template <class Result, class... Parameters>
constexpr std::size_t parameter_count(Result (* /*function*/)(Parameters...)) {
  return sizeof...(Parameters);
}

// The last two parameters exist only so that the compiler can deduce `Parameters` and `Index`.
template <auto Function, class Result, class... Parameters, std::size_t... Index>
void apply_to_lanes(Warp& warp, const Instruction& instruction, Lanes active,
                    Result (* /*function*/)(Parameters...), std::index_sequence<Index...> /*indexes*/) {
  const std::array<const LaneValues*, sizeof...(Index)> inputs{&warp.values(instruction.inputs[Index])...};
  LaneValues& output = warp.values(instruction.outputs[0]);
  for_each_lane_vectorized(active, [&](unsigned lane) {
    output[lane] = to_bits(Function(from_bits<Parameters>((*inputs[Index])[lane])...));
  });
}

}  // namespace detail

// For each active lane, passes the instruction's inputs to `Function` as that function's parameter types, and
// writes the result to the first output.
template <auto Function>
void lanewise(Warp& warp, const Instruction& instruction, Lanes active) {
  detail::apply_to_lanes<Function>(warp, instruction, active, Function,
                                   std::make_index_sequence<detail::parameter_count(Function)>{});
}

// Selects a template instance for a PTX integer type of 16, 32 or 64 bits, and rejects any other type. Calls
// `choose` with a value of the matching C++ type:
//
//   for_integer_type(type, []<class T>(T) { return &lanewise<shift_right<T>>; })
template <class Choose>
auto for_integer_type(const Type& type, Choose choose) {
  if (type.is_float()) Decoder::reject("its type");
  switch (type.bits()) {
    case 16: return type.is_signed() ? choose(std::int16_t{}) : choose(std::uint16_t{});
    case 32: return type.is_signed() ? choose(std::int32_t{}) : choose(std::uint32_t{});
    case 64: return type.is_signed() ? choose(std::int64_t{}) : choose(std::uint64_t{});
    default: Decoder::reject("its type");
  }
}

// Returns a mask of the lowest `count` bits.
constexpr u64 low_bit_mask(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

// The Execute of an instruction that has no effect here.
inline void execute_nothing(Warp& /*warp*/, const Instruction& /*instruction*/, Lanes /*active*/) {}

template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<u64>(a) + static_cast<u64>(b));
}

}  // namespace verbatim::gpu::isa
