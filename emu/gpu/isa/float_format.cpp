#include "emu/gpu/isa/float_format.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

// A 16-bit format: a sign, then the exponent, then `fraction` bits.
struct Narrow {
  int fraction;
  int least_exponent;

  std::uint64_t infinity() const { return 0x7fffU >> fraction << fraction; }
};

constexpr Narrow narrow(Format format) { return format == Format::kHalf ? Narrow{10, -14} : Narrow{7, -126}; }

constexpr std::uint64_t kSign = 0x8000;

template <Format Kind>
std::uint64_t add_as(std::uint64_t a, std::uint64_t b, std::uint64_t /*unused*/) {
  return encode(Kind, decode(Kind, a) + decode(Kind, b));
}

template <Format Kind>
std::uint64_t add_pairs(std::uint64_t a, std::uint64_t b, std::uint64_t /*unused*/) {
  return add_as<Kind>(a >> 16, b >> 16, 0) << 16 | add_as<Kind>(a, b, 0);
}

}  // namespace

Format format_of(const Type& type) {
  if (type.name == "f32") return Format::kSingle;
  if (type.name == "f64") return Format::kDouble;
  if (type.name.starts_with("f16")) return Format::kHalf;
  if (!type.name.starts_with("bf16")) Decoder::refuse("its type");
  return Format::kBfloat;
}

double decode(Format format, std::uint64_t bits) {
  if (format == Format::kDouble) return from_bits<double>(bits);
  if (format == Format::kSingle) return from_bits<float>(bits);
  const Narrow shape = narrow(format);
  const std::uint64_t magnitude = bits & (kSign - 1);
  // Subnormals have the least normal exponent, and no leading 1.
  const int steps = std::max(static_cast<int>(magnitude >> shape.fraction), 1) - 1;
  double value = std::ldexp(static_cast<double>(magnitude) - std::ldexp(steps, shape.fraction),
                            shape.least_exponent + steps - shape.fraction);
  if (magnitude >= shape.infinity()) value = magnitude == shape.infinity() ? INFINITY : NAN;
  return (bits & kSign) != 0 ? -value : value;
}

// NVIDIA GPUs give one canonical NaN, except in double precision.
std::uint64_t encode(Format format, double value) {
  if (format == Format::kDouble) return to_bits(value);
  if (std::isnan(value)) return (std::uint64_t{1} << (bits_of(format) - 1)) - 1;
  if (format == Format::kSingle) return to_bits(static_cast<float>(value));
  const Narrow shape = narrow(format);
  const std::uint64_t sign = std::signbit(value) ? kSign : 0;
  if (std::isinf(value)) return sign | shape.infinity();
  const int exponent = std::max(std::ilogb(value), shape.least_exponent);
  // A significand that rounds up to 2 carries into the exponent by itself.
  const auto significand =
      static_cast<std::uint64_t>(std::abs(std::nearbyint(std::ldexp(value, shape.fraction - exponent))));
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(exponent - shape.least_exponent) << shape.fraction) + significand;
  const int mode = std::fegetround();
  const bool may_overflow = mode == FE_TONEAREST || mode == (sign != 0 ? FE_DOWNWARD : FE_UPWARD);
  return sign | std::min(magnitude, shape.infinity() - (may_overflow ? 0 : 1));
}

bool is_subnormal(Format format, double value) {
  if (format == Format::kDouble) return std::fpclassify(value) == FP_SUBNORMAL;
  return value != 0 && std::abs(value) < (format == Format::kHalf ? 0x1p-14 : 0x1p-126);
}

RoundingScope::RoundingScope(Rounding rounding) : rounding_(rounding) {
  constexpr std::array<int, 4> kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (rounding != Rounding::kNearest) std::fesetround(kModes.at(static_cast<std::size_t>(rounding)));
}

RoundingScope::~RoundingScope() {
  if (rounding_ != Rounding::kNearest) std::fesetround(FE_TONEAREST);
}

Instruction::Combine float_addition(const Type& type) {
  const bool pairs = type.name.ends_with("x2");
  switch (format_of(type)) {
    case Format::kHalf: return pairs ? &add_pairs<Format::kHalf> : &add_as<Format::kHalf>;
    case Format::kBfloat: return pairs ? &add_pairs<Format::kBfloat> : &add_as<Format::kBfloat>;
    case Format::kSingle: return &add_as<Format::kSingle>;
    default: return &add_as<Format::kDouble>;
  }
}

}  // namespace verbatim::gpu::isa
