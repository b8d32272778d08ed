#include "emu/gpu/isa/multiply.hpp"

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

u64 multiply_add_low(u64 a, u64 b, u64 c) { return a * b + c; }

template <class T>
u64 multiply_add_high(T a, T b, u64 c) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  const Wide product = static_cast<Wide>(a) * b;
  return static_cast<u64>(product >> (8 * sizeof(T))) + c;
}

// The casts extend the sign of a signed T.
template <class T>
u64 multiply_add_wide(T a, T b, u64 c) {
  return static_cast<u64>(a) * static_cast<u64>(b) + c;
}

}  // namespace

Instruction::Execute consume_multiply_mode(Decoder& decoder, const Type& type) {
  const std::string_view mode = decoder.consume_one_of({"lo", "hi", "wide"});
  return for_integer_type(type, [&]<class T>(T) {
    if (mode == "lo") return &lanewise<multiply_add_low>;
    if (mode == "hi") return &lanewise<multiply_add_high<T>>;
    if (mode == "wide") return &lanewise<multiply_add_wide<T>>;
    Decoder::reject();
  });
}

}  // namespace verbatim::gpu::isa
