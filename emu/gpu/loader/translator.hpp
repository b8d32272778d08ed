// Translates the body of one PTX function into a DecodedFunction. The Translator handles scopes, declarations
// and labels. It passes each instruction to the decoder in isa/, which calls back to look up names.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "emu/gpu/loader/decoded_function.hpp"
#include "emu/gpu/profile.hpp"

namespace verbatim::gpu {

// Thrown while decoding an instruction that is not implemented. The kernel fails only if a thread reaches
// the instruction. The message names the unsupported part, and may be empty.
class UnsupportedInstruction : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Returns the bits of a literal operand when it is used as a value of `type`.
std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type);

// Returns the decoded form of a function. Only the first call does the work. Throws ptx::Error.
DecodedFunction& decode_function(const ptx::Module& module, const ptx::Function& function,
                                 const Profile& profile);

// What a name in a function's body refers to.
struct Symbol {
  enum class Kind : std::uint8_t {
    kRegister,     // The register `slot`.
    kAddress,      // A variable or a function. Its address is the value in `slot` plus `address_offset`.
    kLabel,        // The label numbered `index`.
    kBranchTable,  // DecodedFunction::branch_tables[index].
  };
  Kind kind = Kind::kRegister;
  Slot slot = 0;
  std::uint64_t address_offset = 0;
  std::uint32_t index = 0;
  std::uint32_t register_bytes = 0;
  std::uint32_t name_count = 0;     // See ptx::Variable::name_count.
  Window window = Window::kGlobal;  // The state space of a variable.
  Extent frame_range{};             // The position in its frame of a variable in Window::kLocal.
};

class Translator {
 public:
  Translator(DecodedFunction& function, const Profile& profile) : function_(function), profile_(profile) {}

  // Fills in the function. Throws ptx::Error.
  void translate();

  // The decoder uses the methods below.
  DecodedFunction& function() { return function_; }
  const Profile& profile() const { return profile_; }
  bool is_declared_in_function(std::string_view name) const { return find_in_scopes(name).has_value(); }
  // A name that the function does not declare is assumed to be at module scope, and is resolved at link
  // time. Throws UnsupportedInstruction for an unknown register.
  Symbol find_symbol(std::string_view name);
  // Returns the slot of a literal.
  Slot constant(std::uint64_t value);
  // Adds `count` consecutive registers to the function, and returns the first.
  Slot add_registers(std::uint32_t count);
  // Returns the register that holds the carry flag, which the PTX manual calls CC.CF.
  Slot carry_flag();

 private:
  using SymbolTable = std::map<std::string_view, Symbol>;

  // The text between a pair of braces.
  struct LexicalScope {
    SymbolTable symbols;
    std::uint32_t used_frame_bytes = 0;  // Includes the enclosing scopes.
  };

  std::vector<Extent> declare_parameters(const std::vector<ptx::Variable>& parameters);
  std::map<std::size_t, SymbolTable> collect_labels(const std::vector<ptx::Statement>& statements);
  void translate_statements(const std::vector<ptx::Statement>& statements);
  void declare_branch_table(const ptx::Instruction& directive);
  void resolve_labels();
  Symbol declare_variable(const ptx::Variable& variable);
  Symbol declare_registers(const ptx::Variable& variable);
  Symbol add_reference(std::string_view name, const ptx::Variable* own_shared_variable);
  std::optional<Symbol> find_in_scopes(std::string_view name) const;

  DecodedFunction& function_;
  const Profile& profile_;
  std::vector<LexicalScope> scopes_{1};  // The outermost scope holds the parameters.
  SymbolTable module_symbols_;
  std::map<std::uint64_t, Slot> constants_;
  std::vector<std::uint32_t> label_positions_;  // For each label number, an index into the function's code.
  std::size_t next_shared_variable_ = 0;        // An index into ptx::Function::shared_variables.
  Slot carry_flag_ = kNoRegister;
};

}  // namespace verbatim::gpu
