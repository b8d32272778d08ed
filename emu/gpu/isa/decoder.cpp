#include "emu/gpu/isa/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/special_registers.hpp"

namespace verbatim::gpu::isa {
namespace {

using OperandKind = ptx::Operand::Kind;

bool logical_not(bool predicate) { return !predicate; }

void execute_unsupported(Warp& /*warp*/, const Instruction& instruction, LaneMask active) {
  throw Fault{.kind = Fault::Kind::kUnsupported,
              .message = instruction.function->unsupported_messages[instruction.table_index],
              .lane = first_lane_of(active)};
}

// Emits an instruction that faults if a thread reaches it.
void emit_unsupported(Decoder& decoder, const ptx::Instruction& syntax, std::string_view unsupported_part) {
  DecodedFunction& function = decoder.translator().function();
  const std::string& path = function.module->path;
  try {
    Instruction& instruction = decoder.emit(&execute_unsupported);
    instruction.table_index = static_cast<std::uint32_t>(function.unsupported_messages.size());
  } catch (const UnsupportedInstruction&) {
    // This call of emit() has no operands, so only the guard, which is the predicate in "@p", can be at
    // fault.
    throw ptx::Error(fmt::format("{}:{}: {} is not declared.", path, syntax.line, syntax.guard.name));
  }
  const std::string detail = unsupported_part.empty() ? "" : fmt::format(" ({})", unsupported_part);
  function.unsupported_messages.push_back(fmt::format(
      "{} at {}:{} is not implemented{}. Keep it off the path under test; docs/gpu.md lists what runs",
      syntax.opcode, path, syntax.line, detail));
}

}  // namespace

Decoder::Decoder(Translator& translator, const ptx::Instruction& syntax)
    : translator_(translator), syntax_(syntax), mnemonic_(syntax.opcode.substr(0, syntax.opcode.find('.'))) {
  std::string_view remaining = syntax.opcode.substr(mnemonic_.size());
  while (!remaining.empty()) {
    remaining.remove_prefix(1);  // The dot.
    modifiers_.push_back(remaining.substr(0, remaining.find('.')));
    remaining.remove_prefix(modifiers_.back().size());
  }
}

bool Decoder::consume(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::consume_one_of(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (consume(choice)) return choice;
  }
  return {};
}

void Decoder::consume_all_with_prefix(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
}

Type Decoder::consume_type() {
  const auto is_type = [](std::string_view modifier) { return ptx::type_bytes(modifier) > 0; };
  const auto found = std::ranges::find_if(modifiers_, is_type);
  if (found == modifiers_.end()) reject("its type");
  const Type type{.name = *found, .bytes = ptx::type_bytes(*found)};
  modifiers_.erase(found);
  return type;
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    const Type type{.name = modifier, .bytes = ptx::type_bytes(modifier)};
    return type.bytes > 0 && type.is_float();
  });
}

const ptx::Operand& Decoder::operand(std::size_t index) const {
  if (index >= operand_count()) reject("an operand is missing");
  return syntax_.operands[index];
}

std::span<const ptx::Operand> Decoder::operand_items(std::size_t index) const {
  const ptx::Operand& list = operand(index);
  return list.kind == OperandKind::kList ? std::span(list.items) : std::span(&list, 1);
}

Slot Decoder::source(const ptx::Operand& operand, std::string_view type) {
  if (operand.kind == OperandKind::kInteger || operand.kind == OperandKind::kReal)
    return constant(literal_bits(operand, type));
  if (operand.kind == OperandKind::kList && operand.items.size() == 1) return source(operand.items[0], type);
  if (operand.kind != OperandKind::kName) reject("the form of an operand");
  if (operand.name.starts_with('%') && !translator_.is_declared_in_function(operand.name)) {
    const Slot value = temporary();
    if (try_emit_special_register_read(*this, operand.name, value)) return value;
  }
  const Symbol symbol = translator_.find_symbol(operand.name);
  const std::uint64_t offset = symbol.address_offset + operand.value;
  if (!operand.is_negated && offset == 0) return symbol.slot;
  // "!p" and "name+offset" each need an extra step.
  const Slot result = temporary();
  emit(operand.is_negated ? &lanewise<logical_not> : &lanewise<wrapping_add<u64>>, {result},
       {symbol.slot, constant(offset)});
  return result;
}

Slot Decoder::destination(const ptx::Operand& operand) {
  // PTX writes "_", the sink, for a result that is not wanted.
  if (operand.name == "_") return kNoRegister;
  if (operand.kind != OperandKind::kName) reject("the form of its result");
  const Symbol symbol = translator_.find_symbol(operand.name);
  if (symbol.kind != Symbol::Kind::kRegister) reject("its result is not a register");
  return symbol.slot;
}

Slot Decoder::wide_register(const ptx::Operand& operand) {
  // destination() would be unsafe here. It returns kNoRegister for "_", and the caller also uses the next
  // slot, which would then be the frame pointer.
  constexpr std::uint32_t kWideRegisterBytes = 16;
  const Symbol symbol = translator_.find_symbol(operand.name);
  const bool is_register = operand.kind == OperandKind::kName && symbol.kind == Symbol::Kind::kRegister;
  if (!is_register || symbol.register_bytes != kWideRegisterBytes)
    reject("an operand is not a 128-bit register");
  return symbol.slot;
}

Instruction& Decoder::emit(Instruction::Execute execute, std::initializer_list<Slot> outputs,
                           std::initializer_list<Slot> inputs) {
  DecodedFunction& function = translator_.function();
  Instruction instruction{.execute = execute,
                          .is_guard_negated = syntax_.guard.is_negated,
                          .is_first_step = !has_emitted_,
                          .function = &function,
                          .opcode = function.names.intern(syntax_.opcode),
                          .ptx_line = syntax_.line,
                          .location_index = syntax_.location_index};
  std::ranges::copy(outputs, instruction.outputs.begin());
  std::ranges::copy(inputs, instruction.inputs.begin());
  // A guard must be a plain register, which is what destination() checks.
  if (!syntax_.guard.name.empty()) instruction.guard = destination(syntax_.guard);
  // A PTX instruction may become several steps, and only the first of them takes simulated time by default.
  if (instruction.is_first_step) instruction.cost = profile().arithmetic_time;
  has_emitted_ = true;
  return function.code.emplace_back(instruction);
}

Instruction& Decoder::emit_simple(Instruction::Execute execute, const Type& type, std::size_t source_count,
                                  std::initializer_list<Slot> extra_inputs) {
  if (operand_count() != source_count + 1) reject("the number of operands");
  Instruction::Slots inputs{};
  for (std::size_t index = 0; index < source_count; ++index) inputs.at(index) = source(index + 1, type.name);
  std::size_t input_count = source_count;
  for (const Slot slot : extra_inputs) inputs.at(input_count++) = slot;
  Instruction& instruction = emit(execute, {destination(0)});
  instruction.inputs = inputs;
  return instruction;
}

void Decoder::reject_unconsumed_modifiers() const {
  if (!modifiers_.empty()) reject(fmt::format("the modifier .{}", modifiers_.front()));
}

void Decoder::reject(std::string_view unsupported_part) {
  throw UnsupportedInstruction(std::string(unsupported_part));
}

void decode_instruction(Translator& translator, const ptx::Instruction& syntax) {
  std::vector<Instruction>& code = translator.function().code;
  const std::size_t size_before = code.size();
  Decoder decoder(translator, syntax);
  try {
    for (const auto decode_family : kFamilies) {
      if (!decode_family(decoder)) continue;
      decoder.reject_unconsumed_modifiers();
      return;
    }
    Decoder::reject();
  } catch (const UnsupportedInstruction& unsupported) {
    code.resize(size_before);
    emit_unsupported(decoder, syntax, unsupported.what());
  }
}

}  // namespace verbatim::gpu::isa
