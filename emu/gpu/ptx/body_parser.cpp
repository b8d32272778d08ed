// The statements of a function.
#include <utility>

#include "emu/gpu/ptx/grammar.hpp"

namespace verbatim::gpu::ptx {
namespace {

class BodyParser : Grammar {
 public:
  BodyParser(const Lexer& lexer, Body& body) : Grammar(lexer), body_(body) {}

  void parse() {
    std::vector<Statement>& statements = body_.statements;
    std::size_t depth = 0;
    do {
      if (lexer_.accept("{")) {
        ++depth;
        statements.emplace_back(OpenScope{});
      } else if (lexer_.accept("}")) {
        --depth;
        statements.emplace_back(CloseScope{});
      } else if (lexer_.accept(".loc")) {
        location();
      } else if (lexer_.accept(".pragma")) {
        skip_past(";");
      } else if (lexer_.at_directive()) {
        for (Variable& variable : declaration()) statements.emplace_back(std::move(variable));
      } else {
        statement(statements);
      }
    } while (depth > 0);
  }

 private:
  using Position = std::array<std::uint64_t, 3>;  // file, line, column

  Position position() { return {lexer_.integer(), lexer_.integer(), lexer_.integer()}; }

  // `inlined_at` names a position, and the latest .loc for that position says where it was inlined in turn.
  void location() {
    const Position here = position();
    Location location{static_cast<std::uint32_t>(here[0]), static_cast<std::uint32_t>(here[1])};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        location.inlined_at = latest_[position()];
      } else {
        lexer_.expect("function_name");
        operand();
      }
    }
    latest_[here] = location_ = static_cast<std::uint32_t>(body_.locations.size());
    body_.locations.push_back(location);
  }

  void statement(std::vector<Statement>& statements) {
    Instruction instruction;
    instruction.line = lexer_.line();
    instruction.location = location_;
    if (lexer_.accept("@")) {
      instruction.guard.negated = lexer_.accept("!");
      instruction.guard.name = lexer_.name();
    }
    instruction.opcode = lexer_.name();
    if (lexer_.accept(":")) {
      if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) return skip_past(";");
      // A table of branch targets takes the form of an instruction whose first operand is its name.
      if (lexer_.peek() != ".branchtargets") return void(statements.emplace_back(Label{instruction.opcode}));
      instruction.operands.push_back({.name = std::exchange(instruction.opcode, lexer_.next())});
    }
    while (!lexer_.accept(";")) {
      instruction.operands.push_back(operand());
      if (lexer_.accept("|")) {
        Operand& first = instruction.operands.back();
        first = Operand{.kind = Operand::Kind::kList, .items = {first, operand()}};
      }
      if (lexer_.peek() != ";") lexer_.expect(",");
    }
    statements.emplace_back(std::move(instruction));
  }

  Body& body_;
  std::uint32_t location_ = 0;
  std::map<Position, std::uint32_t> latest_;
};

}  // namespace

Body parse_body(const Module& module, const Function& function) {
  Body body{std::make_unique<std::string>(module.read(function.offset, function.size))};
  const Lexer lexer(module.path, *body.text, function.line);
  if (lexer.peek() != "{") lexer.fail("'{'");
  BodyParser(lexer, body).parse();
  return body;
}

}  // namespace verbatim::gpu::ptx
