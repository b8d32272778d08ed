// Integer arithmetic and comparison. Signed results wrap, so they are computed unsigned.
#include <algorithm>

#include "emu/gpu/isa/comparison.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using u64 = std::uint64_t;

template <class T>
using Widest = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;

u64 subtract(u64 a, u64 b) { return a - b; }
u64 negate(u64 a) { return -a; }
u64 multiply_low(u64 a, u64 b, u64 c) { return a * b + c; }

template <class T>
u64 multiply_wide(T a, T b, u64 c) {
  return static_cast<u64>(a) * static_cast<u64>(b) + c;
}

template <class T>
u64 multiply_high(T a, T b, u64 c) {
  return static_cast<u64>(static_cast<Widest<T>>(a) * b >> 8 * sizeof(T)) + c;
}

// PTX leaves division by zero unspecified. It must only not trap here.
template <class T>
u64 divide(T a, T b) {
  if (b == 0) return ~u64{0};
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? -static_cast<u64>(a) : static_cast<u64>(a / b);
}

template <class T>
u64 remainder(T a, T b) {
  return static_cast<u64>(a) - divide(a, b) * static_cast<u64>(b);
}

template <class T>
T minimum(T a, T b) {
  return std::min(a, b);
}

template <class T>
T maximum(T a, T b) {
  return std::max(a, b);
}

template <class T>
u64 absolute(T a) {
  return std::cmp_less(a, 0) ? -static_cast<u64>(a) : static_cast<u64>(a);
}

}  // namespace

Instruction::Execute take_multiply(Decoder& decoder, const Type& type) {
  const std::string_view half = decoder.take_any({"lo", "hi", "wide"});
  return with_integer(type, [&]<class T>(T) {
    if (half.empty()) Decoder::refuse();
    if (half == "lo") return &lanewise<multiply_low>;
    return half == "hi" ? &lanewise<multiply_high<T>> : &lanewise<multiply_wide<T>>;
  });
}

bool decode_integer(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "mul") {
    const Type type = decoder.take_type();
    decoder.emit_simple(take_multiply(decoder, type), type, 2, {decoder.constant(0)});
  } else if (name == "mad") {
    const Type type = decoder.take_type();
    decoder.emit_simple(take_multiply(decoder, type), type, 3);
  } else if (name == "setp") {
    const Type type = decoder.take_type();
    decode_setp(decoder, type, with_integer(type, []<class T>(T) { return &lanewise<compare<T>>; }));
  } else if (name == "neg" || name == "abs") {
    const Type type = decoder.take_type();
    const auto choose = [&]<class T>(T) {
      return name == "neg" ? &lanewise<negate> : &lanewise<absolute<T>>;
    };
    decoder.emit_simple(with_integer(type, choose), type, 1);
  } else if (name == "add" || name == "sub" || name == "div" || name == "rem" || name == "min" ||
             name == "max") {
    const Type type = decoder.take_type();
    const auto choose = [&]<class T>(T) {
      if (name == "add" || name == "sub") return name == "add" ? &lanewise<add<u64>> : &lanewise<subtract>;
      if (name == "div" || name == "rem")
        return name == "div" ? &lanewise<divide<T>> : &lanewise<remainder<T>>;
      return name == "min" ? &lanewise<minimum<T>> : &lanewise<maximum<T>>;
    };
    Instruction& instruction = decoder.emit_simple(with_integer(type, choose), type, 2);
    if (name == "add") instruction.counting = Counting::kAdds;
    if (name == "sub") instruction.counting = Counting::kSubtracts;
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
