// Turns one function into a routine. It gives names their meaning while isa/ decodes each instruction.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "emu/gpu/loader/routine.hpp"
#include "emu/gpu/profile.hpp"

namespace verbatim::gpu {

// An instruction that cannot be decoded. It fails the kernel only if a thread reaches it.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The bits of a literal, read as `type`.
std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type);

// Decodes the function if no process has yet. Throws ptx::Error.
Routine& routine_of(const ptx::Module& module, const ptx::Function& function, const Profile& profile);

class Translator {
 public:
  // What a name stands for.
  struct Symbol {
    enum class Kind : std::uint8_t {
      kRegister,
      kAddress,  // of a variable or a function: the value in `slot`, plus `offset`
      kLabel,
      kBranchTable,
    };
    Kind kind = Kind::kRegister;
    Slot slot = 0;
    std::uint64_t offset = 0;
    std::uint32_t index = 0;  // of the label or table, or the variable's place in its frame
    std::uint32_t size = 0;
    std::uint32_t range = 0;
    Window window = Window::kGlobal;
  };

  Translator(Routine& routine, const Profile& profile) : routine_(routine), profile_(profile) {}
  void translate();

  Routine& routine() { return routine_; }
  const Profile& profile() const { return profile_; }
  bool declares(std::string_view name) const { return find_local(name).has_value(); }
  // Throws Unsupported for an unknown register.
  Symbol find(std::string_view name);
  Slot constant(std::uint64_t value);
  Slot temporary(std::uint32_t count = 1);
  Slot carry_flag() { return carry_ != 0 ? carry_ : carry_ = temporary(); }

 private:
  using Symbols = std::map<std::string_view, Symbol>;
  struct Scope {
    Symbols symbols;
    std::uint32_t frame_used = 0;
  };

  void add_body(const std::vector<ptx::Statement>& body);
  std::map<std::size_t, Symbols> collect_labels(const std::vector<ptx::Statement>& body);
  void add_instruction(const ptx::Instruction& syntax);
  std::vector<Extent> declare_parameters(const std::vector<ptx::Variable>& variables);
  Symbol place(const ptx::Variable& variable);
  Symbol refer(std::string_view name, const ptx::Variable* own_shared);
  std::optional<Symbol> find_local(std::string_view name) const;

  Routine& routine_;
  const Profile& profile_;
  std::vector<Scope> scopes_{1};
  Symbols references_;
  std::map<std::uint64_t, Slot> constants_;
  std::vector<std::uint32_t> label_places_;
  std::size_t shared_seen_ = 0;
  Slot carry_ = 0;
};

}  // namespace verbatim::gpu
