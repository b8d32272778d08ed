// Floating-point arithmetic, comparison and conversion. Each operation is done in double and then rounded,
// which for the narrower formats equals rounding once. The .approx forms are exact here, so they may differ
// from a GPU's in their last bits.
#include <algorithm>
#include <cmath>

#include "emu/gpu/isa/comparison.hpp"
#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using u64 = std::uint64_t;

// An instruction's modifiers. They travel in its `offset`, or in a constant operand.
struct Mode {
  Format from = Format::kSingle;
  Format to = Format::kSingle;
  Rounding rounding = Rounding::kNearest;
  bool flushes = false;    // subnormals to zero
  bool saturates = false;  // to [0, 1]
  bool rectifies = false;  // negative results to zero
  bool pairs = false;
  std::int8_t integer_bits = 0;  // of the other side of a conversion; negative if it is signed

  double input(u64 bits) const {
    const double value = decode(from, bits);
    return flushes && is_subnormal(from, value) ? std::copysign(0.0, value) : value;
  }
  u64 output(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value < 0) value = 0;
    const u64 bits = encode(to, value);
    return flushes && is_subnormal(to, decode(to, bits)) ? encode(to, std::copysign(0.0, value)) : bits;
  }
};

using Operation = double (*)(double, double, double);

// In single precision with no modifier, which is most of all.
template <Operation Compute>
u64 plain(float a, float b, float c) {
  const double value = Compute(a, b, c);
  return std::isnan(value) ? encode(Format::kSingle, value) : to_bits(static_cast<float>(value));
}

template <Operation Compute>
void arithmetic(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (instruction.offset == std::bit_cast<u64>(Mode{}))
    return lanewise<plain<Compute>>(warp, instruction, lanes);
  const auto mode = std::bit_cast<Mode>(instruction.offset);
  const RoundingScope scope(mode.rounding);
  for_each_lane(lanes, [&](unsigned lane) {
    const auto part = [&](unsigned shift) {
      const auto in = [&](std::size_t at) { return mode.input(warp.row(instruction.in[at])[lane] >> shift); };
      return mode.output(Compute(in(0), in(1), in(2))) << shift;
    };
    warp.row(instruction.out[0])[lane] = part(0) | (mode.pairs ? part(16) : 0);
  });
}

// A NaN loses, and -0 is below +0.
double minimum(double a, double b, double /*unused*/) {
  return std::isnan(a) || b < a || (a == b && std::signbit(b)) ? b : a;
}
double maximum(double a, double b, double /*unused*/) {
  return std::isnan(a) || b > a || (a == b && std::signbit(a)) ? b : a;
}
double fused(double a, double b, double c) { return std::fma(a, b, c); }
// The one case in which rounding twice could differ.
double fused_single(double a, double b, double c) {
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}
double sum(double a, double b, double /*unused*/) { return a + b; }
double difference(double a, double b, double /*unused*/) { return a - b; }
double product(double a, double b, double /*unused*/) { return a * b; }
double quotient(double a, double b, double /*unused*/) { return a / b; }
double with_sign(double sign, double value, double /*unused*/) { return std::copysign(value, sign); }

template <auto Function>
double unary(double a, double /*unused*/, double /*unused*/) {
  return Function(a);
}

struct Entry {
  std::string_view name;
  std::size_t sources;
  Instruction::Execute execute;
};

constexpr std::array<Entry, 19> kArithmetic{{
    {"add", 2, &arithmetic<sum>},
    {"sub", 2, &arithmetic<difference>},
    {"mul", 2, &arithmetic<product>},
    {"div", 2, &arithmetic<quotient>},
    {"fma", 3, &arithmetic<fused>},
    {"mad", 3, &arithmetic<fused>},
    {"min", 2, &arithmetic<minimum>},
    {"max", 2, &arithmetic<maximum>},
    {"copysign", 2, &arithmetic<with_sign>},
    {"neg", 1, &arithmetic<unary<[](double a) { return -a; }>>},
    {"abs", 1, &arithmetic<unary<[](double a) { return std::abs(a); }>>},
    {"rcp", 1, &arithmetic<unary<[](double a) { return 1 / a; }>>},
    {"sqrt", 1, &arithmetic<unary<[](double a) { return std::sqrt(a); }>>},
    {"rsqrt", 1, &arithmetic<unary<[](double a) { return 1 / std::sqrt(a); }>>},
    {"ex2", 1, &arithmetic<unary<[](double a) { return std::exp2(a); }>>},
    {"lg2", 1, &arithmetic<unary<[](double a) { return std::log2(a); }>>},
    {"sin", 1, &arithmetic<unary<[](double a) { return std::sin(a); }>>},
    {"cos", 1, &arithmetic<unary<[](double a) { return std::cos(a); }>>},
    {"tanh", 1, &arithmetic<unary<[](double a) { return std::tanh(a); }>>},
}};

// The fourth operand is the mode.
bool compare_floats(u64 a, u64 b, std::uint32_t relations, u64 packed) {
  const auto mode = std::bit_cast<Mode>(packed);
  return compare(mode.input(a), mode.input(b), relations);
}

u64 from_integer(u64 bits, u64 packed) {
  const auto mode = std::bit_cast<Mode>(packed);
  const RoundingScope scope(mode.rounding);
  const int unused = 64 - std::abs(mode.integer_bits);
  // Exact in the 64 bits of a long double. Read through volatile, so that it is rounded within the scope.
  const volatile long double exact =
      mode.integer_bits < 0 ? static_cast<long double>(static_cast<std::int64_t>(bits << unused) >> unused)
                            : static_cast<long double>(bits << unused >> unused);
  return mode.output(mode.to == Format::kSingle ? static_cast<float>(exact) : static_cast<double>(exact));
}

u64 to_integer(u64 bits, u64 packed) {
  const auto mode = std::bit_cast<Mode>(packed);
  const RoundingScope scope(mode.rounding);
  const long double whole = std::nearbyint(mode.input(bits));
  const bool is_signed = mode.integer_bits < 0;
  // As the PTX manual has it, a NaN becomes 0, unless either side has 64 bits.
  const int width = std::abs(mode.integer_bits);
  if (std::isnan(whole)) return mode.from == Format::kDouble || width == 64 ? u64{1} << (width - 1) : 0;
  const long double limit = std::ldexp(1.0L, width - (is_signed ? 1 : 0));
  return static_cast<u64>(static_cast<__int128_t>(std::clamp(whole, is_signed ? -limit : 0, limit - 1)));
}

// From two sources, the first of which gives the upper half.
u64 to_pair(u64 upper, u64 lower, u64 packed) {
  const auto mode = std::bit_cast<Mode>(packed);
  const RoundingScope scope(mode.rounding);
  return mode.output(mode.input(upper)) << 16 | mode.output(mode.input(lower));
}

// `whole` is set if the rounding is to an integer, as in .rzi.
Mode take_mode(Decoder& decoder, bool* whole = nullptr) {
  Mode mode;
  std::string_view rounding = decoder.take_any({"rn", "rz", "rm", "rp"});
  if (whole != nullptr && rounding.empty()) {
    rounding = decoder.take_any({"rni", "rzi", "rmi", "rpi"});
    *whole = !rounding.empty();
  }
  if (!rounding.empty()) mode.rounding = static_cast<Rounding>(std::string_view("nzmp").find(rounding[1]));
  mode.flushes = decoder.take("ftz");
  mode.saturates = decoder.take("sat");
  mode.rectifies = decoder.take("relu");
  return mode;
}

void emit_with(Decoder& decoder, Instruction::Execute execute, const Type& type, std::size_t sources,
               const Mode& mode) {
  decoder.emit_simple(execute, type, sources).offset = std::bit_cast<u64>(mode);
}

void decode_conversion(Decoder& decoder) {
  bool whole = false;
  Mode mode = take_mode(decoder, &whole);
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  if (to.size > 8 || from.size > 8 || from.name.ends_with("x2")) Decoder::refuse("its type");
  if (to.is_float()) mode.to = format_of(to);
  if (from.is_float()) mode.from = format_of(from);
  if (!to.is_float() || !from.is_float()) {
    const Type& integer = to.is_float() ? from : to;
    mode.integer_bits =
        static_cast<std::int8_t>(static_cast<int>(integer.size) * (integer.is_signed() ? -8 : 8));
    decoder.emit_simple(to.is_float() ? &lanewise<from_integer> : &lanewise<to_integer>, from, 1,
                        {decoder.constant(std::bit_cast<u64>(mode))});
  } else if (to.name.ends_with("x2")) {
    decoder.emit_simple(&lanewise<to_pair>, from, 2, {decoder.constant(std::bit_cast<u64>(mode))});
  } else {
    emit_with(decoder,
              whole ? &arithmetic<unary<[](double a) { return std::nearbyint(a); }>>
                    : &arithmetic<unary<[](double a) { return a; }>>,
              from, 1, mode);
  }
}

}  // namespace

bool decode_float(Decoder& decoder) {
  const std::string_view name = decoder.name();
  const auto* const entry = std::ranges::find(kArithmetic, name, &Entry::name);
  if (!decoder.has_float_type() || (entry == kArithmetic.end() && name != "cvt" && name != "setp"))
    return false;
  if (name == "cvt") {
    decode_conversion(decoder);
    return true;
  }
  Mode mode = take_mode(decoder);
  const Type type = decoder.take_type();
  mode.from = mode.to = format_of(type);
  mode.pairs = type.name.ends_with("x2");
  if (name == "setp") {
    if (mode.pairs) Decoder::refuse("its type");
    decode_setp(decoder, type, &lanewise<compare_floats>, decoder.constant(std::bit_cast<u64>(mode)));
    return true;
  }
  decoder.take_any({"approx", "full"});
  const bool single_fma = entry->sources == 3 && mode.to == Format::kSingle;
  emit_with(decoder, single_fma ? &arithmetic<fused_single> : entry->execute, type, entry->sources, mode);
  return true;
}

}  // namespace verbatim::gpu::isa
