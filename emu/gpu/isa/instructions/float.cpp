// Floating-point arithmetic, comparison and conversion. Each operation is computed in double and then rounded
// to its format, which gives the same result as rounding once, except for fma, which
// has functions of its own. The .approx forms are exact here, so their last bits may differ from a real
// GPU's.
#include <algorithm>
#include <cmath>

#include "emu/gpu/isa/comparison.hpp"
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

// The modifiers of one instruction. They fit in 64 bits, so that they can be stored in
// Instruction::packed_modifiers, or be passed to a lanewise function as a constant operand.
struct FloatModifiers {
  FloatFormat source_format = FloatFormat::kSingle;
  FloatFormat result_format = FloatFormat::kSingle;
  Rounding rounding = Rounding::kToNearestEven;
  bool flushes_subnormals = false;  // .ftz
  bool saturates = false;           // .sat clamps the result to [0, 1].
  bool clamps_negative = false;     // .relu
  bool is_pair = false;             // .f16x2 or .bf16x2
  // For a conversion to or from an integer: the integer's width in bits, negated if the integer is signed.
  std::int8_t signed_integer_bits = 0;

  static FloatModifiers unpack(u64 packed) { return std::bit_cast<FloatModifiers>(packed); }
  u64 pack() const { return std::bit_cast<u64>(*this); }
  bool is_integer_signed() const { return signed_integer_bits < 0; }
  int integer_bits() const { return std::abs(signed_integer_bits); }

  double decode_source(u64 bits) const {
    const double value = decode_float_bits(source_format, bits);
    return flushes_subnormals && is_subnormal(source_format, value) ? std::copysign(0.0, value) : value;
  }

  u64 encode_result(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (clamps_negative && value < 0) value = 0;
    const u64 bits = encode_float_bits(result_format, value);
    if (flushes_subnormals && is_subnormal(result_format, decode_float_bits(result_format, bits)))
      return encode_float_bits(result_format, std::copysign(0.0, value));
    return bits;
  }
};

// Every operation takes three operands, and ignores those that it does not need.
using FloatOperation = double (*)(double a, double b, double c);

template <FloatOperation Compute>
u64 compute_plain_single(float a, float b, float c) {
  const double value = Compute(a, b, c);
  return std::isnan(value) ? encode_float_bits(FloatFormat::kSingle, value)
                           : to_bits(static_cast<float>(value));
}

template <FloatOperation Compute>
void execute_float(Warp& warp, const Instruction& instruction, LaneMask active) {
  // Most instructions are .f32 with no other modifier, and take this faster path.
  if (instruction.packed_modifiers == FloatModifiers{}.pack()) {
    lanewise<compute_plain_single<Compute>>(warp, instruction, active);
    return;
  }
  const FloatModifiers modifiers = FloatModifiers::unpack(instruction.packed_modifiers);
  const ScopedRounding rounding(modifiers.rounding);
  for_each_lane(active, [&](unsigned lane) {
    const auto compute_element = [&](unsigned first_bit) {
      const auto input = [&](std::size_t index) {
        return modifiers.decode_source(warp.values(instruction.inputs[index])[lane] >> first_bit);
      };
      return modifiers.encode_result(Compute(input(0), input(1), input(2))) << first_bit;
    };
    u64 result = compute_element(/*first_bit=*/0);
    if (modifiers.is_pair) result |= compute_element(kPairElementBits);
    warp.values(instruction.outputs[0])[lane] = result;
  });
}

double float_add(double a, double b, double /*c*/) { return a + b; }
double float_subtract(double a, double b, double /*c*/) { return a - b; }
double float_multiply(double a, double b, double /*c*/) { return a * b; }
double float_divide(double a, double b, double /*c*/) { return a / b; }
double float_copy_sign(double sign, double magnitude, double /*c*/) { return std::copysign(magnitude, sign); }
double fused_multiply_add(double a, double b, double c) { return std::fma(a, b, c); }
// Rounding first to double could change the result of fma.f32, so that is computed in float.
double fused_multiply_add_single(double a, double b, double c) {
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}
// For bf16, an inexact sum is rounded to an odd double. That keeps it off any tie of the narrower format, so
// the second rounding is correct (Boldo and Melquiond, 2008). The product is exact, and `error` is Knuth's
// two-sum.
double fused_multiply_add_bfloat(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double addend_in_sum = sum - product;
  const double error = (product - (sum - addend_in_sum)) + (c - addend_in_sum);
  const bool is_odd = std::bit_cast<u64>(sum) % 2 != 0;
  if (!std::isfinite(sum) || error == 0 || is_odd) return sum;
  return std::nextafter(sum, std::copysign(INFINITY, error));
}

// If one operand of min or max is a NaN, the result is the other operand. -0 counts as less than +0.
double float_min(double a, double b, double /*c*/) {
  const bool is_b_less = b < a || (a == b && std::signbit(b));
  return std::isnan(a) || is_b_less ? b : a;
}
double float_max(double a, double b, double /*c*/) {
  const bool is_b_greater = b > a || (a == b && std::signbit(a));
  return std::isnan(a) || is_b_greater ? b : a;
}

// Adapts a function of one operand to FloatOperation.
template <auto Function>
double unary(double a, double /*b*/, double /*c*/) {
  return Function(a);
}

struct FloatInstruction {
  std::string_view mnemonic;
  std::size_t source_count;
  Instruction::Execute execute;
};

constexpr auto kFloatInstructions = std::to_array<FloatInstruction>({
    {"add", 2, &execute_float<float_add>},
    {"sub", 2, &execute_float<float_subtract>},
    {"mul", 2, &execute_float<float_multiply>},
    {"div", 2, &execute_float<float_divide>},
    {"fma", 3, &execute_float<fused_multiply_add>},
    {"mad", 3, &execute_float<fused_multiply_add>},
    {"min", 2, &execute_float<float_min>},
    {"max", 2, &execute_float<float_max>},
    {"copysign", 2, &execute_float<float_copy_sign>},
    {"neg", 1, &execute_float<unary<[](double a) { return -a; }>>},
    {"abs", 1, &execute_float<unary<[](double a) { return std::abs(a); }>>},
    {"rcp", 1, &execute_float<unary<[](double a) { return 1 / a; }>>},
    {"sqrt", 1, &execute_float<unary<[](double a) { return std::sqrt(a); }>>},
    {"rsqrt", 1, &execute_float<unary<[](double a) { return 1 / std::sqrt(a); }>>},
    {"ex2", 1, &execute_float<unary<[](double a) { return std::exp2(a); }>>},
    {"lg2", 1, &execute_float<unary<[](double a) { return std::log2(a); }>>},
    {"sin", 1, &execute_float<unary<[](double a) { return std::sin(a); }>>},
    {"cos", 1, &execute_float<unary<[](double a) { return std::cos(a); }>>},
    {"tanh", 1, &execute_float<unary<[](double a) { return std::tanh(a); }>>},
});

bool compare_floats(u64 a, u64 b, u32 true_relations, u64 packed_modifiers) {
  const FloatModifiers modifiers = FloatModifiers::unpack(packed_modifiers);
  return compare(modifiers.decode_source(a), modifiers.decode_source(b), true_relations);
}

// The two forms of cvt from one floating-point format to another.
double keep_value(double a, double /*b*/, double /*c*/) { return a; }
double round_to_integral(double a, double /*b*/, double /*c*/) { return std::nearbyint(a); }

u64 convert_integer_to_float(u64 bits, u64 packed_modifiers) {
  const FloatModifiers modifiers = FloatModifiers::unpack(packed_modifiers);
  const ScopedRounding rounding(modifiers.rounding);
  const int unused_bits = 64 - modifiers.integer_bits();
  const u64 left_aligned = bits << unused_bits;
  // A long double holds any 64-bit integer exactly. It is volatile so that the compiler cannot move the
  // rounding outside the lifetime of `rounding`.
  const volatile long double exact =
      modifiers.is_integer_signed()
          ? static_cast<long double>(static_cast<std::int64_t>(left_aligned) >> unused_bits)
          : static_cast<long double>(left_aligned >> unused_bits);
  const bool is_single = modifiers.result_format == FloatFormat::kSingle;
  return modifiers.encode_result(is_single ? static_cast<float>(exact) : static_cast<double>(exact));
}

// A value outside the integer's range is clamped.
u64 convert_float_to_integer(u64 bits, u64 packed_modifiers) {
  const FloatModifiers modifiers = FloatModifiers::unpack(packed_modifiers);
  const ScopedRounding rounding(modifiers.rounding);
  const long double integral = std::nearbyint(modifiers.decode_source(bits));
  const int width = modifiers.integer_bits();
  if (std::isnan(integral)) {
    // The PTX manual converts a NaN to 0, unless either type has 64 bits. Then only the top bit is set.
    const bool has_64_bit_type = modifiers.source_format == FloatFormat::kDouble || width == 64;
    return has_64_bit_type ? u64{1} << (width - 1) : 0;
  }
  const long double upper_bound = std::ldexp(1.0L, modifiers.is_integer_signed() ? width - 1 : width);
  const long double min = modifiers.is_integer_signed() ? -upper_bound : 0;
  return static_cast<u64>(static_cast<__int128_t>(std::clamp(integral, min, upper_bound - 1)));
}

u64 convert_floats_to_pair(u64 upper, u64 lower, u64 packed_modifiers) {
  const FloatModifiers modifiers = FloatModifiers::unpack(packed_modifiers);
  const ScopedRounding rounding(modifiers.rounding);
  const auto convert = [&](u64 bits) { return modifiers.encode_result(modifiers.decode_source(bits)); };
  return (convert(upper) << kPairElementBits) | convert(lower);
}

// Accepts the modifiers that round to a format, such as .rz, and those that round to an integer, such as
// .rzi.
Rounding rounding_of(std::string_view modifier) {
  if (modifier.starts_with("rz")) return Rounding::kTowardZero;
  if (modifier.starts_with("rm")) return Rounding::kDown;
  if (modifier.starts_with("rp")) return Rounding::kUp;
  return Rounding::kToNearestEven;
}

std::string_view consume_float_rounding(Decoder& decoder) {
  return decoder.consume_one_of({"rn", "rz", "rm", "rp"});
}

FloatModifiers consume_float_modifiers(Decoder& decoder, std::string_view rounding_modifier) {
  return {.rounding = rounding_of(rounding_modifier),
          .flushes_subnormals = decoder.consume("ftz"),
          .saturates = decoder.consume("sat"),
          .clamps_negative = decoder.consume("relu")};
}

// Decodes the modifiers and type of an instruction whose operands and result all have one type.
struct TypedModifiers {
  Type type;
  FloatModifiers modifiers;
};

TypedModifiers consume_type_and_modifiers(Decoder& decoder) {
  FloatModifiers modifiers = consume_float_modifiers(decoder, consume_float_rounding(decoder));
  const Type type = decoder.consume_type();
  modifiers.source_format = float_format_of(type);
  modifiers.result_format = modifiers.source_format;
  modifiers.is_pair = type.is_pair();
  return {.type = type, .modifiers = modifiers};
}

void decode_float_arithmetic(Decoder& decoder, const FloatInstruction& entry) {
  const auto [type, modifiers] = consume_type_and_modifiers(decoder);
  decoder.consume_one_of({"approx", "full"});
  const bool is_multiply_add = entry.mnemonic == "fma" || entry.mnemonic == "mad";
  Instruction::Execute execute = entry.execute;
  if (is_multiply_add && modifiers.result_format == FloatFormat::kSingle)
    execute = &execute_float<fused_multiply_add_single>;
  if (is_multiply_add && modifiers.result_format == FloatFormat::kBfloat)
    execute = &execute_float<fused_multiply_add_bfloat>;
  decoder.emit_simple(execute, type, entry.source_count).packed_modifiers = modifiers.pack();
}

void decode_float_comparison(Decoder& decoder) {
  const auto [type, modifiers] = consume_type_and_modifiers(decoder);
  if (type.is_pair()) Decoder::reject("its type");
  decode_setp(decoder, type, &lanewise<compare_floats>, decoder.constant(modifiers.pack()));
}

void decode_float_conversion(Decoder& decoder) {
  std::string_view rounding = consume_float_rounding(decoder);
  if (rounding.empty()) rounding = decoder.consume_one_of({"rni", "rzi", "rmi", "rpi"});
  FloatModifiers modifiers = consume_float_modifiers(decoder, rounding);
  const Type result_type = decoder.consume_type();
  const Type source_type = decoder.consume_type();
  if (result_type.is_128_bit() || source_type.is_128_bit() || source_type.is_pair())
    Decoder::reject("its type");
  if (result_type.is_float()) modifiers.result_format = float_format_of(result_type);
  if (source_type.is_float()) modifiers.source_format = float_format_of(source_type);

  if (!result_type.is_float() || !source_type.is_float()) {
    const Type& integer_type = result_type.is_float() ? source_type : result_type;
    const auto width = static_cast<int>(integer_type.bits());
    modifiers.signed_integer_bits = static_cast<std::int8_t>(integer_type.is_signed() ? -width : width);
    const Instruction::Execute execute =
        result_type.is_float() ? &lanewise<convert_integer_to_float> : &lanewise<convert_float_to_integer>;
    decoder.emit_simple(execute, source_type, /*source_count=*/1, {decoder.constant(modifiers.pack())});
  } else if (result_type.is_pair()) {
    decoder.emit_simple(&lanewise<convert_floats_to_pair>, source_type, /*source_count=*/2,
                        {decoder.constant(modifiers.pack())});
  } else {
    const bool rounds_to_integer = rounding.ends_with('i');
    const Instruction::Execute execute =
        rounds_to_integer ? &execute_float<round_to_integral> : &execute_float<keep_value>;
    decoder.emit_simple(execute, source_type, /*source_count=*/1).packed_modifiers = modifiers.pack();
  }
}

}  // namespace

bool decode_float(Decoder& decoder) {
  if (!decoder.has_float_type()) return false;
  const std::string_view mnemonic = decoder.mnemonic();
  const auto* const entry = std::ranges::find(kFloatInstructions, mnemonic, &FloatInstruction::mnemonic);
  if (entry != kFloatInstructions.end()) {
    decode_float_arithmetic(decoder, *entry);
  } else if (mnemonic == "setp") {
    decode_float_comparison(decoder);
  } else if (mnemonic == "cvt") {
    decode_float_conversion(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
