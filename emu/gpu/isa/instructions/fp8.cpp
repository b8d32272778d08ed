// cvt to and from .e4m3x2 and .e5m2x2. These are pairs of the two 8-bit formats of the OCP FP8 specification.
#include <algorithm>
#include <cmath>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

struct Fp8Format {
  NarrowFloatLayout layout;
  u64 max_finite_magnitude;
  bool has_infinity;  // If so, infinity is the next magnitude. All greater magnitudes are NaNs.
};

constexpr Fp8Format kE4m3{
    .layout = {.fraction_bits = 3, .min_exponent = -6}, .max_finite_magnitude = 0x7e, .has_infinity = false};
constexpr Fp8Format kE5m2{
    .layout = {.fraction_bits = 2, .min_exponent = -14}, .max_finite_magnitude = 0x7b, .has_infinity = true};
constexpr unsigned kFp8Bits = 8;
constexpr u64 kFp8Sign = 0x80;
constexpr u64 kFp8MagnitudeMask = 0x7f;
constexpr u64 kFp8Nan = 0x7f;

double apply_relu(double value, bool has_relu) { return has_relu && value < 0 ? 0 : value; }

double decode_fp8_bits(const Fp8Format& format, u64 bits) {
  const u64 magnitude = bits & kFp8MagnitudeMask;
  double value = format.layout.value_of_magnitude(magnitude);
  if (magnitude > format.max_finite_magnitude) {
    const bool is_infinity = format.has_infinity && magnitude == format.max_finite_magnitude + 1;
    value = is_infinity ? INFINITY : NAN;
  }
  return (bits & kFp8Sign) != 0 ? -value : value;
}

// Rounds to nearest even. A value that is too large becomes the largest finite value, as .satfinite requires.
u64 encode_fp8_bits(const Fp8Format& format, double value) {
  if (std::isnan(value)) return kFp8Nan;
  const double max_finite = format.layout.value_of_magnitude(format.max_finite_magnitude);
  const u64 sign = std::signbit(value) ? kFp8Sign : 0;
  return sign | format.layout.magnitude_of_value(std::min(std::abs(value), max_finite));
}

template <const Fp8Format& Format>
u64 convert_singles_to_fp8(float upper, float lower, bool has_relu) {
  const auto convert = [&](float value) { return encode_fp8_bits(Format, apply_relu(value, has_relu)); };
  return (convert(upper) << kFp8Bits) | convert(lower);
}

template <const Fp8Format& Format>
u64 convert_halves_to_fp8(u64 pair, bool has_relu) {
  const auto upper = static_cast<float>(decode_float_bits(FloatFormat::kHalf, pair >> kPairElementBits));
  const auto lower = static_cast<float>(decode_float_bits(FloatFormat::kHalf, pair));
  return convert_singles_to_fp8<Format>(upper, lower, has_relu);
}

template <const Fp8Format& Format>
u64 convert_fp8_to_halves(u64 pair, bool has_relu) {
  const auto convert = [&](u64 bits) {
    return encode_float_bits(FloatFormat::kHalf, apply_relu(decode_fp8_bits(Format, bits), has_relu));
  };
  return (convert(pair >> kFp8Bits) << kPairElementBits) | convert(pair);
}

template <const Fp8Format& Format>
void decode_fp8_conversion(Decoder& decoder) {
  if (!decoder.consume("rn")) Decoder::reject("its rounding");
  const Slot has_relu = decoder.constant(to_bits(decoder.consume("relu")));
  // PTX requires .satfinite on a conversion to FP8, and has none on a conversion from FP8.
  const bool is_result_fp8 = decoder.consume("satfinite");
  const Type other_type = decoder.consume_type();
  if (is_result_fp8 && other_type.name == "f32") {
    decoder.emit_simple(&lanewise<convert_singles_to_fp8<Format>>, other_type, /*source_count=*/2,
                        {has_relu});
  } else if (other_type.name == "f16x2") {
    const Instruction::Execute execute =
        is_result_fp8 ? &lanewise<convert_halves_to_fp8<Format>> : &lanewise<convert_fp8_to_halves<Format>>;
    decoder.emit_simple(execute, other_type, /*source_count=*/1, {has_relu});
  } else {
    Decoder::reject("its type");
  }
}

}  // namespace

bool decode_fp8(Decoder& decoder) {
  if (decoder.mnemonic() != "cvt") return false;
  if (decoder.consume("e4m3x2")) {
    decode_fp8_conversion<kE4m3>(decoder);
  } else if (decoder.consume("e5m2x2")) {
    decode_fp8_conversion<kE5m2>(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
