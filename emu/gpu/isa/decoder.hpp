// Turns one parsed PTX instruction into executable Instructions. The families in instructions/ use a Decoder
// to consume the instruction's modifiers, resolve its operands and emit the result. If a modifier is left
// over, the instruction is unsupported, so no modifier can be ignored by accident. Operands are resolved to
// slots, which name a register, a constant or an address (see instruction.hpp). Each emitted Instruction is
// called a step of the PTX instruction.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/loader/translator.hpp"

namespace verbatim::gpu::isa {

// A type modifier, such as .u32 or .f16x2.
struct Type {
  std::string_view name;  // Without the dot.
  std::uint32_t bytes;

  std::uint32_t bits() const { return 8 * bytes; }
  bool is_signed() const { return name[0] == 's'; }
  bool is_predicate() const { return name == "pred"; }
  bool is_float() const { return name[0] == 'f' || name.starts_with("bf"); }
  bool is_pair() const { return name.ends_with("x2"); }
  // A 128-bit value occupies two consecutive slots.
  bool is_128_bit() const { return bits() == 128; }
};

// Every method throws UnsupportedInstruction if the instruction does not have the form that it expects.
class Decoder {
 public:
  Decoder(Translator& translator, const ptx::Instruction& syntax);

  Translator& translator() { return translator_; }
  const Profile& profile() const { return translator_.profile(); }
  // The opcode without its modifiers: "ld" for ld.global.u32.
  std::string_view mnemonic() const { return mnemonic_; }

  // Removes the modifier and returns true, if the instruction has it. Modifiers are named without their dot.
  bool consume(std::string_view modifier);
  // Removes and returns the first of the choices that the instruction has, or returns an empty string.
  std::string_view consume_one_of(std::initializer_list<std::string_view> choices);
  void consume_all_with_prefix(std::string_view prefix);
  // Removes and returns the first type that is left.
  Type consume_type();
  bool has_float_type() const;

  std::size_t operand_count() const { return syntax_.operands.size(); }
  const ptx::Operand& operand(std::size_t index) const;
  // Returns the items of a list operand. Any other operand counts as a list of one.
  std::span<const ptx::Operand> operand_items(std::size_t index) const;

  // Returns the slot that holds the value of an input. This may emit an extra step, for example to negate a
  // predicate or to read a special register. `type` says how to read a floating-point literal.
  Slot source(const ptx::Operand& operand, std::string_view type = {});
  Slot source(std::size_t index, std::string_view type = {}) { return source(operand(index), type); }
  // Returns the slot of a register that the instruction writes.
  Slot destination(const ptx::Operand& operand);
  Slot destination(std::size_t index) { return destination(operand(index)); }
  // Returns the first of the two slots of a 128-bit register.
  Slot wide_register(const ptx::Operand& operand);
  Slot constant(std::uint64_t value) { return translator_.constant(value); }
  // Returns a new register, for a value that passes between the steps of one PTX instruction.
  Slot temporary() { return translator_.add_registers(1); }

  // Appends an Instruction to the function. The reference is valid until the next one is emitted.
  Instruction& emit(Instruction::Execute execute, std::initializer_list<Slot> outputs = {},
                    std::initializer_list<Slot> inputs = {});
  // Emits the common form "op d, a, b, ...", in which operand 0 is the result and the next `source_count`
  // operands are inputs. `extra_inputs` follow those.
  Instruction& emit_simple(Instruction::Execute execute, const Type& type, std::size_t source_count,
                           std::initializer_list<Slot> extra_inputs = {});

  void reject_unconsumed_modifiers() const;
  // Throws UnsupportedInstruction. The message for the user shows `unsupported_part` in parentheses.
  [[noreturn]] static void reject(std::string_view unsupported_part = {});

 private:
  Translator& translator_;
  const ptx::Instruction& syntax_;
  std::string_view mnemonic_;
  std::vector<std::string_view> modifiers_;  // The modifiers that have not been consumed.
  bool has_emitted_ = false;                 // emit() has already added a step for this PTX instruction.
};

// Appends the instruction to the translator's function. An unsupported instruction becomes one that faults
// when a thread reaches it.
void decode_instruction(Translator& translator, const ptx::Instruction& syntax);

}  // namespace verbatim::gpu::isa
