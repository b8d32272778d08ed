#include "emu/gpu/isa/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using Kind = ptx::Operand::Kind;

bool invert(bool predicate) { return !predicate; }

void complain(Warp& /*warp*/, const Instruction& instruction, Lanes lanes) {
  throw Fault{Fault::Kind::kUnsupported, instruction.routine->complaints[instruction.target],
              first_of(lanes)};
}

}  // namespace

Decoder::Decoder(Translator& translator, const ptx::Instruction& syntax)
    : translator_(translator), syntax_(syntax) {
  std::string_view rest = syntax.opcode;
  name_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(name_.size()); !rest.empty(); rest.remove_prefix(modifiers_.back().size() + 1)) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return {};
}

void Decoder::ignore_prefixed(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
}

Type Decoder::take_type() {
  const auto found = std::ranges::find_if(modifiers_, ptx::size_of);
  if (found == modifiers_.end()) refuse("its type");
  const Type type{*found, ptx::size_of(*found)};
  modifiers_.erase(found);
  return type;
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    return ptx::size_of(modifier) > 0 && Type{modifier, 0}.is_float();
  });
}

const ptx::Operand& Decoder::operand(std::size_t index) const {
  if (index >= operands()) refuse("an operand is missing");
  return syntax_.operands[index];
}

std::span<const ptx::Operand> Decoder::items(std::size_t index) const {
  const ptx::Operand& whole = operand(index);
  return whole.kind == Kind::kList ? std::span(whole.items) : std::span(&whole, 1);
}

Slot Decoder::source(const ptx::Operand& operand, std::string_view type) {
  if (operand.kind == Kind::kInteger || operand.kind == Kind::kReal)
    return constant(literal_bits(operand, type));
  if (operand.kind == Kind::kList && operand.items.size() == 1) return source(operand.items[0], type);
  if (operand.kind != Kind::kName) refuse("the form of an operand");
  if (operand.name.starts_with('%') && !translator_.declares(operand.name)) {
    const Slot value = translator_.temporary();
    if (read_special_register(*this, operand.name, value)) return value;
  }
  const Translator::Symbol symbol = translator_.find(operand.name);
  const std::uint64_t offset = symbol.offset + operand.value;
  if (!operand.negated && offset == 0) return symbol.slot;
  const Slot result = translator_.temporary();
  emit(operand.negated ? &lanewise<invert> : &lanewise<add<std::uint64_t>>, {result},
       {symbol.slot, constant(offset)});
  return result;
}

Slot Decoder::destination(const ptx::Operand& operand) {
  if (operand.name == "_") return Instruction::kDiscard;
  if (operand.kind != Kind::kName) refuse("the form of its result");
  const Translator::Symbol symbol = translator_.find(operand.name);
  if (symbol.kind != Translator::Symbol::Kind::kRegister) refuse("its result is not a register");
  return symbol.slot;
}

Slot Decoder::wide_register(const ptx::Operand& operand) {
  // Not through destination(): callers also use the next slot, and the sink has only one.
  const Translator::Symbol symbol = translator_.find(operand.name);
  if (operand.kind != Kind::kName || symbol.kind != Translator::Symbol::Kind::kRegister || symbol.size != 16)
    refuse("an operand is not a 128-bit register");
  return symbol.slot;
}

Instruction& Decoder::emit(Instruction::Execute execute, std::initializer_list<Slot> out,
                           std::initializer_list<Slot> in) {
  Routine& routine = translator_.routine();
  Instruction instruction{.execute = execute,
                          .routine = &routine,
                          .opcode = routine.names.keep(syntax_.opcode),
                          .line = syntax_.line,
                          .location = syntax_.location};
  std::ranges::copy(out, instruction.out.begin());
  std::ranges::copy(in, instruction.in.begin());
  if (!syntax_.guard.name.empty()) instruction.guard = destination(syntax_.guard);
  instruction.guard_negated = syntax_.guard.negated;
  instruction.counted = !std::exchange(emitted_, true);
  if (instruction.counted) instruction.cost = profile().arithmetic;
  return routine.code.emplace_back(instruction);
}

Instruction& Decoder::emit_simple(Instruction::Execute execute, const Type& type, std::size_t sources,
                                  std::initializer_list<Slot> extra) {
  if (operands() != sources + 1) refuse("the number of operands");
  std::array<Slot, 4> in{};
  for (std::size_t index = 0; index < sources; ++index) in.at(index) = source(index + 1, type.name);
  for (const Slot slot : extra) in.at(sources++) = slot;
  Instruction& instruction = emit(execute, {destination(0)});
  instruction.in = in;
  return instruction;
}

void Decoder::finish() const {
  if (!modifiers_.empty()) refuse(fmt::format("the modifier .{}", modifiers_.front()));
}

void Decoder::refuse(std::string_view why) { throw Unsupported(std::string(why)); }

void decode(Translator& translator, const ptx::Instruction& syntax) {
  Routine& routine = translator.routine();
  const ptx::Module& module = *routine.module;
  const std::size_t first = routine.code.size();
  Decoder decoder(translator, syntax);
  try {
    if (!decode_fp8(decoder) && !decode_data_movement(decoder) && !decode_memory(decoder) &&
        !decode_control(decoder) && !decode_synchronization(decoder) && !decode_float(decoder) &&
        !decode_carry(decoder) && !decode_integer(decoder) && !decode_bits(decoder)) {
      Decoder::refuse();
    }
    decoder.finish();
  } catch (const Unsupported& unsupported) {
    const std::string_view why = unsupported.what();
    routine.code.resize(first);
    try {
      decoder.emit(&complain).target = static_cast<std::uint32_t>(routine.complaints.size());
    } catch (const Unsupported&) {
      throw ptx::Error(
          fmt::format("{}:{}: {} is not declared.", module.path, syntax.line, syntax.guard.name));
    }
    routine.complaints.push_back(fmt::format(
        "{} at {}:{} is not implemented{}. Keep it off the path under test; docs/gpu.md lists what runs",
        syntax.opcode, module.path, syntax.line, why.empty() ? "" : fmt::format(" ({})", why)));
  }
}

}  // namespace verbatim::gpu::isa
