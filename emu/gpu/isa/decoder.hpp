// Turns one PTX instruction into executable ones. Each family of opcodes has a file beside this one. A
// modifier that no decoder takes makes the instruction unsupported, so none is ignored by accident.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "emu/gpu/loader/routine.hpp"
#include "emu/gpu/loader/translator.hpp"

namespace verbatim::gpu::isa {

struct Type {
  std::string_view name;
  std::uint32_t size;

  bool is_signed() const { return name[0] == 's'; }
  bool is_predicate() const { return name == "pred"; }
  bool is_float() const { return name[0] == 'f' || name.starts_with("bf"); }
};

class Decoder {
 public:
  Decoder(Translator& translator, const ptx::Instruction& syntax);

  Translator& translator() { return translator_; }
  const Profile& profile() const { return translator_.profile(); }
  std::string_view name() const { return name_; }

  // Each consumes what it finds among the modifiers.
  bool take(std::string_view modifier);
  std::string_view take_any(std::initializer_list<std::string_view> choices);
  void ignore_prefixed(std::string_view prefix);
  Type take_type();
  bool has_float_type() const;

  std::size_t operands() const { return syntax_.operands.size(); }
  const ptx::Operand& operand(std::size_t index) const;
  // The items of a list, or the operand alone.
  std::span<const ptx::Operand> items(std::size_t index) const;
  Slot source(const ptx::Operand& operand, std::string_view type = {});
  Slot source(std::size_t index, std::string_view type = {}) { return source(operand(index), type); }
  Slot destination(const ptx::Operand& operand);
  Slot destination(std::size_t index) { return destination(operand(index)); }
  // The first of the two slots of a 128-bit register.
  Slot wide_register(const ptx::Operand& operand);
  Slot constant(std::uint64_t value) { return translator_.constant(value); }

  // The reference lasts until the next instruction is added.
  Instruction& emit(Instruction::Execute execute, std::initializer_list<Slot> out = {},
                    std::initializer_list<Slot> in = {});
  // The common form: operand 0 is the result and the next `sources` are its inputs, followed by `extra`.
  Instruction& emit_simple(Instruction::Execute execute, const Type& type, std::size_t sources,
                           std::initializer_list<Slot> extra = {});

  void finish() const;
  [[noreturn]] static void refuse(std::string_view why = {});

 private:
  Translator& translator_;
  const ptx::Instruction& syntax_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  bool emitted_ = false;
};

// Each family returns false for an opcode that is not its own.
bool decode_float(Decoder& decoder);
bool decode_fp8(Decoder& decoder);
bool decode_carry(Decoder& decoder);
bool decode_integer(Decoder& decoder);
bool decode_bits(Decoder& decoder);
bool decode_data_movement(Decoder& decoder);
bool decode_memory(Decoder& decoder);
bool decode_control(Decoder& decoder);
bool decode_synchronization(Decoder& decoder);

// The half of an integer product that the modifiers ask for, plus a third input.
Instruction::Execute take_multiply(Decoder& decoder, const Type& type);

// Such as %tid.x. False if there is none of that name.
bool read_special_register(Decoder& decoder, std::string_view name, Slot into);

void decode(Translator& translator, const ptx::Instruction& syntax);

}  // namespace verbatim::gpu::isa
