// Lifts an ordinary function of one lane's values to an instruction.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "emu/gpu/isa/decoder.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu::isa {

template <class T>
constexpr T from_bits(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
constexpr std::uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<std::uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<std::uint64_t>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

template <auto Function, class Result, class... Arguments, std::size_t... Index>
void apply(Warp& warp, const Instruction& instruction, Lanes lanes, Result (* /*deduces*/)(Arguments...),
           std::index_sequence<Index...> /*deduces*/) {
  const std::array<const Row*, sizeof...(Index)> in{&warp.row(instruction.in[Index])...};
  Row& out = warp.row(instruction.out[0]);
  for_lanes_at_once(lanes, [&](unsigned lane) {
    out[lane] = to_bits(Function(from_bits<Arguments>((*in[Index])[lane])...));
  });
}

template <class Result, class... Arguments>
constexpr std::size_t arity(Result (* /*deduces*/)(Arguments...)) {
  return sizeof...(Arguments);
}

template <auto Function>
void lanewise(Warp& warp, const Instruction& instruction, Lanes lanes) {
  apply<Function>(warp, instruction, lanes, Function, std::make_index_sequence<arity(Function)>{});
}

// Calls `choose` with a value of the C++ type that matches an integer type of 16 bits or more.
template <class Choose>
auto with_integer(const Type& type, Choose choose) {
  if (type.is_float()) Decoder::refuse("its type");
  switch (type.size) {
    case 2: return type.is_signed() ? choose(std::int16_t{}) : choose(std::uint16_t{});
    case 4: return type.is_signed() ? choose(std::int32_t{}) : choose(std::uint32_t{});
    case 8: return type.is_signed() ? choose(std::int64_t{}) : choose(std::uint64_t{});
    default: Decoder::refuse("its type");
  }
}

template <class T>
T add(T a, T b) {
  return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <class T>
T copy(T value) {
  return value;
}

}  // namespace verbatim::gpu::isa
