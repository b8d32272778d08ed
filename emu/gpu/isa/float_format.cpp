#include "emu/gpu/isa/float_format.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

constexpr NarrowFloatLayout kHalfLayout{.fraction_bits = 10, .min_exponent = -14};
constexpr NarrowFloatLayout kBfloatLayout{.fraction_bits = 7, .min_exponent = -126};
constexpr u64 k16BitSign = 0x8000;
constexpr u64 k16BitMagnitudeMask = 0x7fff;

// NVIDIA GPUs produce a single canonical NaN, except in double precision.
constexpr u64 kCanonical16BitNan = 0x7fff;
constexpr u64 kCanonicalSingleNan = 0x7fff'ffff;

const NarrowFloatLayout& layout_of_16_bit_format(FloatFormat format) {
  return format == FloatFormat::kHalf ? kHalfLayout : kBfloatLayout;
}

// Infinity has all the exponent bits set, and a zero fraction.
u64 infinity_magnitude(const NarrowFloatLayout& layout) {
  return k16BitMagnitudeMask >> layout.fraction_bits << layout.fraction_bits;
}

int to_fenv_mode(Rounding rounding) {
  switch (rounding) {
    case Rounding::kTowardZero: return FE_TOWARDZERO;
    case Rounding::kDown: return FE_DOWNWARD;
    case Rounding::kUp: return FE_UPWARD;
    default: return FE_TONEAREST;
  }
}

}  // namespace

double NarrowFloatLayout::value_of_magnitude(u64 magnitude) const {
  // A subnormal value has the exponent field 0. Its exponent is the same as for field 1, but it has no
  // implicit leading 1.
  const int exponent_above_min = std::max(static_cast<int>(magnitude >> fraction_bits), 1) - 1;
  const double significand = static_cast<double>(magnitude) - std::ldexp(exponent_above_min, fraction_bits);
  return std::ldexp(significand, min_exponent + exponent_above_min - fraction_bits);
}

u64 NarrowFloatLayout::magnitude_of_value(double value) const {
  const int exponent = std::max(std::ilogb(value), min_exponent);
  const auto significand =
      static_cast<u64>(std::abs(std::nearbyint(std::ldexp(value, fraction_bits - exponent))));
  // The significand includes the leading 1, and is added to the exponent field. If it has rounded up to 2,
  // the addition carries into the exponent, as it should.
  return (static_cast<u64>(exponent - min_exponent) << fraction_bits) + significand;
}

FloatFormat float_format_of(const Type& type) {
  if (type.name == "f32") return FloatFormat::kSingle;
  if (type.name == "f64") return FloatFormat::kDouble;
  if (type.name.starts_with("f16")) return FloatFormat::kHalf;
  if (type.name.starts_with("bf16")) return FloatFormat::kBfloat;
  Decoder::reject("its type");
}

double decode_16_bit_float(FloatFormat format, u64 bits) {
  const NarrowFloatLayout& layout = layout_of_16_bit_format(format);
  const u64 magnitude = bits & k16BitMagnitudeMask;
  double value = layout.value_of_magnitude(magnitude);
  if (magnitude == infinity_magnitude(layout)) value = INFINITY;
  if (magnitude > infinity_magnitude(layout)) value = NAN;
  return (bits & k16BitSign) != 0 ? -value : value;
}

u64 encode_float_bits(FloatFormat format, double value) {
  if (format == FloatFormat::kDouble) return to_bits(value);
  if (format == FloatFormat::kSingle)
    return std::isnan(value) ? kCanonicalSingleNan : to_bits(static_cast<float>(value));
  if (std::isnan(value)) return kCanonical16BitNan;
  const NarrowFloatLayout& layout = layout_of_16_bit_format(format);
  const u64 sign = std::signbit(value) ? k16BitSign : 0;
  const u64 infinity = infinity_magnitude(layout);
  if (std::isinf(value)) return sign | infinity;
  // A mode that rounds this value toward zero stops at the largest finite value.
  const int mode = std::fegetround();
  const int mode_away_from_zero = sign != 0 ? FE_DOWNWARD : FE_UPWARD;
  const bool may_round_to_infinity = mode == FE_TONEAREST || mode == mode_away_from_zero;
  const u64 max_magnitude = may_round_to_infinity ? infinity : infinity - 1;
  return sign | std::min(layout.magnitude_of_value(value), max_magnitude);
}

bool is_subnormal(FloatFormat format, double value) {
  if (format == FloatFormat::kDouble) return std::fpclassify(value) == FP_SUBNORMAL;
  // .bf16 has the same range of exponents as .f32.
  const double min_normal = format == FloatFormat::kHalf ? 0x1p-14 : 0x1p-126;
  return value != 0 && std::abs(value) < min_normal;
}

ScopedRounding::ScopedRounding(Rounding rounding) : rounding_(rounding) {
  if (rounding != Rounding::kToNearestEven) std::fesetround(to_fenv_mode(rounding));
}

ScopedRounding::~ScopedRounding() {
  if (rounding_ != Rounding::kToNearestEven) std::fesetround(FE_TONEAREST);
}

}  // namespace verbatim::gpu::isa
