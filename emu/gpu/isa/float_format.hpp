// The floating-point formats of PTX, by way of double, which holds every value of each exactly.
#pragma once

#include <cstdint>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

enum class Format : std::uint8_t { kHalf, kBfloat, kSingle, kDouble };
enum class Rounding : std::uint8_t { kNearest, kZero, kDown, kUp };

// Of a type such as f32 or bf16x2.
Format format_of(const Type& type);
constexpr unsigned bits_of(Format format) {
  if (format == Format::kDouble) return 64;
  return format == Format::kSingle ? 32 : 16;
}

double decode(Format format, std::uint64_t bits);
// Rounds as the current RoundingScope says.
std::uint64_t encode(Format format, double value);
bool is_subnormal(Format format, double value);

class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding);
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;
  ~RoundingScope();

 private:
  Rounding rounding_;
};

// Adds values of a floating-point type, for atomics.
Instruction::Combine float_addition(const Type& type);

}  // namespace verbatim::gpu::isa
