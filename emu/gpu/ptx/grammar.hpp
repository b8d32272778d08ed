// Declarations and operands, which occur both in a module and in a function's body.
#pragma once

#include "emu/gpu/ptx/lexer.hpp"
#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {

class Grammar {
 public:
  // Without `names`, the names in the results are views into the lexer's text.
  explicit Grammar(const Lexer& lexer, Names* names = nullptr) : lexer_(lexer), names_(names) {}

  std::vector<Variable> declaration();

 protected:
  std::string_view keep(std::string_view name) { return names_ != nullptr ? names_->keep(name) : name; }
  bool at_state_space() const;
  void skip_past(std::string_view token);
  Variable head();
  Variable declarator(Variable variable);
  Operand operand(int depth = 0);

  Lexer lexer_;

 private:
  Operand number();
  Operand list(std::string_view close, int depth);

  Names* names_;
};

}  // namespace verbatim::gpu::ptx
