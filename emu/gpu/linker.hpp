// Lays out a kernel and what it calls, and gives names their meaning while isa/ decodes each instruction.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "emu/gpu/loader.hpp"
#include "emu/gpu/program.hpp"

namespace verbatim::gpu {

// An instruction that cannot be decoded. It fails the kernel only if a thread reaches it.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The bits of a literal, read as `type`.
std::uint64_t literal_bits(const ptx::Operand& literal, std::string_view type);

class Linker {
 public:
  // What a name stands for.
  struct Symbol {
    enum class Kind : std::uint8_t {
      kRegister,
      kMemory,  // or anything else that can only be read
      kLabel,
      kBranchTable,
    };
    Kind kind = Kind::kRegister;
    Slot slot = 0;            // holds the register, or the variable's address
    std::uint32_t index = 0;  // of the label or table, or the variable's offset in local memory
    std::uint32_t size = 0;
    std::uint32_t range = 0;
    Window window = Window::kGlobal;
  };

  explicit Linker(Loader& loader) : loader_(loader) {}
  Program link(const Definition& kernel);

  Program& program() { return program_; }
  const Profile& profile() const { return loader_.profile(); }
  // Throws Unsupported for an unknown name.
  Symbol find(std::string_view name);
  Slot constant(std::uint64_t value);
  Slot temporary(std::uint32_t count = 1);
  Slot carry_flag() { return carry_ != 0 ? carry_ : carry_ = temporary(); }
  // The last instruction's `target` is a label's index, to be replaced by its place.
  void note_label_use() { label_uses_.push_back(program_.code.size() - 1); }
  // Null in the kernel itself.
  const Routine* routine() const { return routine_; }
  void note_indirect_call() { indirect_calls_ = true; }

 private:
  using Scope = std::map<std::string_view, Symbol>;

  void add_callees(const Definition& caller, int depth);
  void add_function(const Definition& definition);
  void add_body(const std::vector<ptx::Statement>& body);
  std::map<std::size_t, Scope> collect_labels(const std::vector<ptx::Statement>& body);
  void add_instruction(const ptx::Instruction& syntax);
  Symbol place(const ptx::Variable& variable, bool kernel_parameter = false);
  std::optional<Symbol> find_local(std::string_view name) const;
  std::optional<Symbol> find_global(std::string_view name);
  std::optional<Symbol> find_special(std::string_view name);

  Loader& loader_;
  Program program_;
  const ptx::Module* module_ = nullptr;
  Routine* routine_ = nullptr;
  std::vector<Scope> scopes_;
  std::set<const ptx::Function*> seen_;
  std::map<const ptx::Variable*, Symbol> shared_;
  Scope specials_;
  std::map<std::uint64_t, Slot> constants_;
  std::vector<std::uint32_t> label_places_;
  std::vector<std::size_t> label_uses_;
  Slot carry_ = 0;
  Slot dynamic_shared_ = 0;
  std::uint32_t dynamic_alignment_ = 16;
  bool indirect_calls_ = false;
};

}  // namespace verbatim::gpu
