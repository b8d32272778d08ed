// The part of the PTX grammar that the module parser and the body parser share: declarations and operands.
#pragma once

#include "emu/gpu/ptx/lexer.hpp"
#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {

class ParserBase {
 public:
  // Names in the results are copied into `names`. If `names` is null, they point into the lexer's text.
  explicit ParserBase(const Lexer& lexer, NamePool* names = nullptr) : lexer_(lexer), names_(names) {}

  // Parses a statement such as ".reg .b32 a, b;".
  std::vector<Variable> parse_declaration();

 protected:
  std::string_view intern(std::string_view name) { return names_ != nullptr ? names_->intern(name) : name; }
  bool is_at_state_space() const;
  void skip_past(std::string_view token);
  // Parses what precedes the name in a declaration, such as ".shared .align 8 .b32".
  Variable parse_specifiers();
  // Parses a name with its array sizes and initializer, and adds them to the result of parse_specifiers().
  Variable parse_declarator(Variable variable);
  // `depth` counts the lists that enclose the operand.
  Operand parse_operand(int depth = 0);

  Lexer lexer_;

 private:
  Operand parse_number();
  Operand parse_list(std::string_view closing_bracket, int depth);

  NamePool* names_;
};

}  // namespace verbatim::gpu::ptx
