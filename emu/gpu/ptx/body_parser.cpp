// Parses the body of one PTX function into statements.
#include <compare>
#include <utility>

#include "emu/gpu/ptx/parser_base.hpp"

namespace verbatim::gpu::ptx {
namespace {

class BodyParser : ParserBase {
 public:
  BodyParser(const Lexer& lexer, Body& body) : ParserBase(lexer), body_(body) {}

  // Parses from the body's opening brace to the matching closing brace.
  void parse() {
    std::size_t depth = 0;
    do {
      if (lexer_.accept("{")) {
        ++depth;
        body_.statements.emplace_back(OpenScope{});
      } else if (lexer_.accept("}")) {
        --depth;
        body_.statements.emplace_back(CloseScope{});
      } else if (lexer_.accept(".loc")) {
        parse_loc_directive();
      } else if (lexer_.accept(".pragma")) {
        skip_past(";");
      } else if (lexer_.is_at_directive()) {
        for (Variable& variable : parse_declaration()) body_.statements.emplace_back(std::move(variable));
      } else {
        parse_instruction_or_label();
      }
    } while (depth > 0);
  }

 private:
  struct SourcePosition {
    std::uint64_t file;
    std::uint64_t line;
    std::uint64_t column;

    auto operator<=>(const SourcePosition&) const = default;
  };

  SourcePosition parse_source_position() {
    return {.file = lexer_.read_integer(), .line = lexer_.read_integer(), .column = lexer_.read_integer()};
  }

  // A .loc directive gives the CUDA source position of the instructions that follow. Its `inlined_at` gives
  // only the position of the call site. The latest .loc for that position says whether the call site was
  // inlined too.
  void parse_loc_directive() {
    const SourcePosition position = parse_source_position();
    Location location{.file = static_cast<std::uint32_t>(position.file),
                      .line = static_cast<std::uint32_t>(position.line)};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        location.inlined_at = latest_location_index_[parse_source_position()];
      } else {
        lexer_.expect("function_name");
        parse_operand();
      }
    }
    current_location_index_ = static_cast<std::uint32_t>(body_.locations.size());
    latest_location_index_[position] = current_location_index_;
    body_.locations.push_back(location);
  }

  void parse_instruction_or_label() {
    Instruction instruction;
    instruction.line = lexer_.line();
    instruction.location_index = current_location_index_;
    if (lexer_.accept("@")) {
      instruction.guard.is_negated = lexer_.accept("!");
      instruction.guard.name = lexer_.read_name();
    }
    const std::string_view name = lexer_.read_name();
    if (!lexer_.accept(":")) {
      instruction.opcode = name;
    } else if (lexer_.peek() == ".branchtargets") {
      // "name: .branchtargets a, b;" is stored as the instruction ".branchtargets name, a, b;".
      instruction.opcode = lexer_.read_token();
      instruction.operands.push_back({.name = name});
    } else if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      skip_past(";");
      return;
    } else {
      body_.statements.emplace_back(Label{name});
      return;
    }
    parse_operands(instruction.operands);
    body_.statements.emplace_back(std::move(instruction));
  }

  void parse_operands(std::vector<Operand>& operands) {
    while (!lexer_.accept(";")) {
      Operand operand = parse_operand();
      // setp and shfl write two results as "a|b".
      if (lexer_.accept("|"))
        operand = Operand{.kind = Operand::Kind::kList, .items = {operand, parse_operand()}};
      operands.push_back(std::move(operand));
      if (lexer_.peek() != ";") lexer_.expect(",");
    }
  }

  Body& body_;
  std::uint32_t current_location_index_ = 0;
  std::map<SourcePosition, std::uint32_t> latest_location_index_;
};

}  // namespace

Body parse_body(const Module& module, const Function& function) {
  Body body{.text =
                std::make_unique<std::string>(module.read_text(function.body_offset, function.body_bytes))};
  const Lexer lexer(module.path, *body.text, function.body_line);
  if (lexer.peek() != "{") lexer.fail_expecting("'{'");
  BodyParser(lexer, body).parse();
  return body;
}

}  // namespace verbatim::gpu::ptx
