// Converts between PTX's floating-point formats and double. A double holds every value of every format
// exactly, so the instructions compute in double and then round.
#pragma once

#include <bit>
#include <cstdint>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// .f16, .bf16, .f32 and .f64.
enum class FloatFormat : std::uint8_t { kHalf, kBfloat, kSingle, kDouble };
// .rn, .rz, .rm and .rp.
enum class Rounding : std::uint8_t { kToNearestEven, kTowardZero, kDown, kUp };

// A pair, such as .f16x2, has one element in each half of a 32-bit register.
inline constexpr unsigned kPairElementBits = 16;

// For a pair, returns the format of its elements. Rejects a type that is not floating point.
FloatFormat float_format_of(const Type& type);

double decode_16_bit_float(FloatFormat format, std::uint64_t bits);

// Reads the low bits of a register as a value of the format.
inline double decode_float_bits(FloatFormat format, std::uint64_t bits) {
  if (format == FloatFormat::kSingle) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (format == FloatFormat::kDouble) return std::bit_cast<double>(bits);
  return decode_16_bit_float(format, bits);
}

// Rounds in the current rounding mode. See ScopedRounding.
std::uint64_t encode_float_bits(FloatFormat format, double value);
bool is_subnormal(FloatFormat format, double value);

// Sets this machine's floating-point rounding mode for the lifetime of the object.
class ScopedRounding {
 public:
  explicit ScopedRounding(Rounding rounding);
  ScopedRounding(const ScopedRounding&) = delete;
  ScopedRounding& operator=(const ScopedRounding&) = delete;
  ~ScopedRounding();

 private:
  Rounding rounding_;
};

// The layout of a format of 8 or 16 bits, for which C++ has no type. It has a sign bit, then the exponent,
// and then the fraction. A magnitude is all the bits but the sign.
struct NarrowFloatLayout {
  int fraction_bits;
  int min_exponent;  // The exponent of the smallest normal value.

  // Treats every magnitude as finite.
  double value_of_magnitude(std::uint64_t magnitude) const;
  // Rounds a finite value in the current rounding mode. The result may be too large for the format.
  std::uint64_t magnitude_of_value(double value) const;
};

}  // namespace verbatim::gpu::isa
