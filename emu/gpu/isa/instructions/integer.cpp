// Integer arithmetic and comparison: add, sub, mul, mad, div, rem, neg, abs, min, max and setp. Signed
// results wrap around in PTX, but overflow is undefined in C++, so the functions here compute with unsigned
// values.
#include <algorithm>

#include "emu/gpu/isa/comparison.hpp"
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/multiply.hpp"

namespace verbatim::gpu::isa {
namespace {

u64 wrapping_subtract(u64 a, u64 b) { return a - b; }
u64 wrapping_negate(u64 a) { return -a; }

// PTX leaves the result of a division by zero unspecified. That case, and the most negative value divided by
// -1, would both raise SIGFPE in the simulator, so neither reaches the / operator.
template <class T>
u64 integer_divide(T a, T b) {
  if (b == 0) return ~u64{0};
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -static_cast<u64>(a);
  return static_cast<u64>(a / b);
}

template <class T>
u64 integer_remainder(T a, T b) {
  return static_cast<u64>(a) - integer_divide(a, b) * static_cast<u64>(b);
}

template <class T>
T integer_min(T a, T b) {
  return std::min(a, b);
}

template <class T>
T integer_max(T a, T b) {
  return std::max(a, b);
}

template <class T>
u64 integer_abs(T a) {
  return std::cmp_less(a, 0) ? -static_cast<u64>(a) : static_cast<u64>(a);
}

}  // namespace

bool decode_integer(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  // `choose` returns the instruction's function for one C++ integer type. See for_integer_type().
  // `counter_use` says what an instruction does to a loop counter. With it, a warp can skip the iterations of
  // a polling loop that only counts while it waits (see sm/loop_counters.hpp).
  const auto emit_typed = [&](std::size_t source_count, auto choose,
                              CounterUse counter_use = CounterUse::kOther) {
    const Type type = decoder.consume_type();
    decoder.emit_simple(for_integer_type(type, choose), type, source_count).counter_use = counter_use;
  };
  if (mnemonic == "add") {
    const auto choose = []<class T>(T) { return &lanewise<wrapping_add<u64>>; };
    emit_typed(/*source_count=*/2, choose, CounterUse::kAdd);
  } else if (mnemonic == "sub") {
    const auto choose = []<class T>(T) { return &lanewise<wrapping_subtract>; };
    emit_typed(/*source_count=*/2, choose, CounterUse::kSubtract);
  } else if (mnemonic == "mul") {
    const Type type = decoder.consume_type();
    // consume_multiply_mode() returns a multiply-add, so a plain multiplication adds 0.
    const Slot addend = decoder.constant(0);
    decoder.emit_simple(consume_multiply_mode(decoder, type), type, /*source_count=*/2, {addend});
  } else if (mnemonic == "mad") {
    const Type type = decoder.consume_type();
    decoder.emit_simple(consume_multiply_mode(decoder, type), type, /*source_count=*/3);
  } else if (mnemonic == "div") {
    emit_typed(/*source_count=*/2, []<class T>(T) { return &lanewise<integer_divide<T>>; });
  } else if (mnemonic == "rem") {
    emit_typed(/*source_count=*/2, []<class T>(T) { return &lanewise<integer_remainder<T>>; });
  } else if (mnemonic == "min") {
    emit_typed(/*source_count=*/2, []<class T>(T) { return &lanewise<integer_min<T>>; });
  } else if (mnemonic == "max") {
    emit_typed(/*source_count=*/2, []<class T>(T) { return &lanewise<integer_max<T>>; });
  } else if (mnemonic == "neg") {
    emit_typed(/*source_count=*/1, []<class T>(T) { return &lanewise<wrapping_negate>; });
  } else if (mnemonic == "abs") {
    emit_typed(/*source_count=*/1, []<class T>(T) { return &lanewise<integer_abs<T>>; });
  } else if (mnemonic == "setp") {
    const Type type = decoder.consume_type();
    decode_setp(decoder, type, for_integer_type(type, []<class T>(T) { return &lanewise<compare<T>>; }));
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
