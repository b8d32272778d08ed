// Conversions to and from the two 8-bit formats of the OCP FP8 specification. PTX converts them in pairs.
#include <algorithm>
#include <cmath>

#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using u64 = std::uint64_t;

// A sign, then the exponent, then `fraction` bits.
struct Fp8 {
  int fraction;
  int least_exponent;
  u64 largest;  // finite magnitude
  bool has_infinity;
};
constexpr Fp8 kE4m3{3, -6, 0x7e, false};
constexpr Fp8 kE5m2{2, -14, 0x7b, true};
constexpr u64 kFp8Sign = 0x80;
constexpr u64 kFp8Nan = 0x7f;

double rectified(double value, bool rectifies) { return rectifies && value < 0 ? 0 : value; }

double from_fp8(const Fp8& format, u64 bits) {
  const u64 magnitude = bits & (kFp8Sign - 1);
  const int steps = std::max(static_cast<int>(magnitude >> format.fraction), 1) - 1;
  double value = std::ldexp(static_cast<double>(magnitude) - std::ldexp(steps, format.fraction),
                            format.least_exponent + steps - format.fraction);
  if (magnitude > format.largest)
    value = format.has_infinity && magnitude == format.largest + 1 ? INFINITY : NAN;
  return (bits & kFp8Sign) != 0 ? -value : value;
}

// To the nearest even value. What is too large becomes the largest, as .satfinite asks.
u64 to_fp8(const Fp8& format, double value) {
  if (std::isnan(value)) return kFp8Nan;
  const double size = std::min(std::abs(value), from_fp8(format, format.largest));
  const int exponent = std::max(std::ilogb(size), format.least_exponent);
  const auto significand = static_cast<u64>(std::nearbyint(std::ldexp(size, format.fraction - exponent)));
  return (std::signbit(value) ? kFp8Sign : 0) |
         ((static_cast<u64>(exponent - format.least_exponent) << format.fraction) + significand);
}

template <const Fp8& Kind>
u64 from_singles(float upper, float lower, bool rectifies) {
  return to_fp8(Kind, rectified(upper, rectifies)) << 8 | to_fp8(Kind, rectified(lower, rectifies));
}

template <const Fp8& Kind>
u64 from_halves(u64 pair, bool rectifies) {
  return from_singles<Kind>(static_cast<float>(decode(Format::kHalf, pair >> 16)),
                            static_cast<float>(decode(Format::kHalf, pair)), rectifies);
}

template <const Fp8& Kind>
u64 to_halves(u64 pair, bool rectifies) {
  const auto half = [&](u64 bits) {
    return encode(Format::kHalf, rectified(from_fp8(Kind, bits), rectifies));
  };
  return half(pair >> 8) << 16 | half(pair);
}

template <const Fp8& Kind>
void emit_conversion(Decoder& decoder) {
  if (!decoder.take("rn")) Decoder::refuse("its rounding");
  const Slot rectifies = decoder.constant(decoder.take("relu") ? 1 : 0);
  const bool narrows = decoder.take("satfinite");
  const Type other = decoder.take_type();
  if (narrows && other.name == "f32") {
    decoder.emit_simple(&lanewise<from_singles<Kind>>, other, 2, {rectifies});
  } else if (other.name == "f16x2") {
    decoder.emit_simple(narrows ? &lanewise<from_halves<Kind>> : &lanewise<to_halves<Kind>>, other, 1,
                        {rectifies});
  } else {
    Decoder::refuse("its type");
  }
}

}  // namespace

bool decode_fp8(Decoder& decoder) {
  if (decoder.name() != "cvt") return false;
  if (decoder.take("e4m3x2")) {
    emit_conversion<kE4m3>(decoder);
  } else if (decoder.take("e5m2x2")) {
    emit_conversion<kE5m2>(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
