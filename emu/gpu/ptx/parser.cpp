#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "emu/gpu/ptx/lexer.hpp"
#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {
namespace {

constexpr int kDeepestList = 16;
constexpr std::uint64_t kLargestVariable = std::uint64_t{1} << 36;

bool is_space(std::string_view token) {
  return token == ".reg" || token == ".param" || token == ".local" || token == ".shared" ||
         token == ".global" || token == ".const";
}

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), lexer_(module.path, module.text) {}

  void parse() {
    if (lexer_.peek() != ".version") lexer_.fail("'.version'");
    while (!lexer_.peek().empty()) directive();
  }

 private:
  using Position = std::array<std::uint64_t, 3>;  // file, line, column

  void skip_line() {
    for (const std::uint32_t line = lexer_.line(); !lexer_.peek().empty() && lexer_.line() == line;)
      lexer_.next();
  }
  void skip_past(std::string_view token) {
    while (lexer_.next() != token) {
    }
  }

  void directive() {
    if (lexer_.peek() == ".version" || lexer_.peek() == ".pragma") return skip_line();
    if (lexer_.accept(".section")) return skip_past("}");
    if (lexer_.accept(".address_size")) return lexer_.expect("64");
    if (lexer_.accept(".target")) return target();
    if (lexer_.accept(".file")) return file();
    const bool external = lexer_.accept(".extern");
    const bool visible = lexer_.accept(".visible") || lexer_.accept(".weak") || lexer_.accept(".common");
    if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") return function(visible);
    if (!is_space(lexer_.peek())) lexer_.fail("a variable or a function");
    for (Variable& variable : declaration()) {
      variable.external = external;
      variable.visible = visible;
      if (!external || !module_.variables.contains(variable.name)) {
        module_.variables[variable.name] = std::move(variable);
      }
    }
  }

  void target() {
    do {
      const std::string_view name = lexer_.name();
      if (name.starts_with("sm_")) std::from_chars(name.begin() + 3, name.end(), module_.target);
    } while (lexer_.accept(","));
  }

  void file() {
    const auto number = static_cast<std::uint32_t>(lexer_.integer());
    if (lexer_.peek().size() < 2 || !lexer_.peek().starts_with('"')) lexer_.fail("a file name");
    module_.files[number] = lexer_.peek().substr(1, lexer_.peek().size() - 2);
    skip_line();
  }

  // The state space, and the type and attributes that follow it.
  Variable head() {
    if (!is_space(lexer_.peek())) lexer_.fail("a state space");
    Variable variable;
    variable.space = lexer_.next().substr(1);
    std::uint32_t lanes = 1;
    bool pointee = false;
    while (lexer_.at_directive()) {
      const std::string_view word = lexer_.next().substr(1);
      if (word == "align") {
        const std::uint64_t alignment = lexer_.integer();
        if (!std::has_single_bit(alignment) || alignment > 1U << 20)
          lexer_.fail("a sensible alignment before");
        if (!pointee) variable.alignment = static_cast<std::uint32_t>(alignment);
      } else if (word == "attribute") {
        skip_past(")");
      } else if (size_of(word) > 0) {
        variable.type = word;
      }
      pointee = pointee || word == "ptr";
      if (word == "v2" || word == "v4") lanes = word == "v2" ? 2 : 4;
    }
    variable.element_size = size_of(variable.type);
    if (variable.element_size == 0) lexer_.fail("a type");
    variable.size = std::uint64_t{variable.element_size} * lanes;
    variable.alignment = std::max(variable.alignment, variable.element_size * lanes);
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = lexer_.name();
    if (lexer_.accept("<")) {
      variable.range = static_cast<std::uint32_t>(lexer_.integer());
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      const std::uint64_t count = lexer_.peek() == "]" ? 0 : lexer_.integer();
      if (count > 0 && variable.size > kLargestVariable / count) lexer_.fail("a smaller array before");
      variable.size *= count;
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) flatten(operand(0), variable.initializer);
    variable.size =
        std::max<std::uint64_t>(variable.size, variable.initializer.size() * variable.element_size);
    return variable;
  }

  static void flatten(Operand value, std::vector<Operand>& values) {
    if (value.kind != Operand::Kind::kList) return values.push_back(std::move(value));
    for (Operand& item : value.items) flatten(std::move(item), values);
  }

  std::vector<Variable> declaration() {
    const Variable common = head();
    std::vector<Variable> variables;
    do {
      variables.push_back(declarator(common));
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> variables;
    if (!lexer_.accept("(") || lexer_.accept(")")) return variables;
    do {
      variables.push_back(declarator(head()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return variables;
  }

  void function(bool visible) {
    Function function;
    function.visible = visible;
    function.kernel = lexer_.next() == ".entry";
    if (lexer_.accept(".attribute")) {
      skip_past(")");
      lexer_.accept(")");
    }
    function.results = parameters();
    function.name = lexer_.name();
    function.parameters = parameters();
    // Tuning directives such as .maxntid and .noreturn change no result.
    while (lexer_.peek() != "{" && lexer_.peek() != ";") {
      if (lexer_.next() == ".pragma") skip_past(";");
    }
    if (lexer_.accept(";")) return;
    location_ = 0;
    body(function.body);
    module_.functions[function.name] = std::move(function);
  }

  void body(std::vector<Statement>& statements) {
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
        operand(0);
      }
    }
    latest_[here] = location_ = static_cast<std::uint32_t>(module_.locations.size());
    module_.locations.push_back(location);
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
      instruction.operands.push_back(operand(0));
      if (lexer_.accept("|")) {
        Operand& first = instruction.operands.back();
        first = Operand{.kind = Operand::Kind::kList, .items = {first, operand(0)}};
      }
      if (lexer_.peek() != ";") lexer_.expect(",");
    }
    statements.emplace_back(std::move(instruction));
  }

  Operand number() {
    const bool negative = lexer_.accept("-");
    const std::string_view text = lexer_.peek();
    if (text.find('.') == std::string_view::npos) {
      const std::uint64_t value = lexer_.integer();
      return {.kind = Operand::Kind::kInteger, .value = negative ? -value : value};
    }
    double real = 0;
    if (std::from_chars(text.begin(), text.end(), real).ptr != text.end()) lexer_.fail("a number");
    lexer_.next();
    return {.kind = Operand::Kind::kReal, .value = std::bit_cast<std::uint64_t>(negative ? -real : real)};
  }

  Operand list(std::string_view close, int depth) {
    Operand result{.kind = Operand::Kind::kList};
    while (!lexer_.accept(close)) {
      result.items.push_back(operand(depth + 1));
      if (lexer_.peek() != close) lexer_.expect(",");
    }
    return result;
  }

  Operand operand(int depth) {
    if (depth > kDeepestList) lexer_.fail("less nesting");
    if (lexer_.accept("{")) return list("}", depth);
    if (lexer_.accept("(")) return list(")", depth);
    if (lexer_.accept("[")) {
      Operand address = list("]", depth);
      if (address.items.size() != 1) return address;  // a texture, which no instruction here accepts
      return {
          .kind = Operand::Kind::kAddress, .name = address.items[0].name, .value = address.items[0].value};
    }
    Operand result;
    if (lexer_.at_number() || lexer_.peek() == "-") {
      result = number();
      // In an initializer, 0xFF00(name) picks one byte of an address: the mask, then the name.
      if (lexer_.accept("(")) result.items = list(")", depth).items;
      return result;
    }
    result.negated = lexer_.accept("!");
    result.name = lexer_.name();
    if (result.name == "generic" && lexer_.accept("(")) {
      result.name = lexer_.name();
      lexer_.expect(")");
    }
    while (lexer_.accept("+") || lexer_.peek() == "-") result.value += number().value;
    return result;
  }

  Module& module_;
  Lexer lexer_;
  std::uint32_t location_ = 0;
  std::map<Position, std::uint32_t> latest_;
};

}  // namespace

std::uint32_t size_of(std::string_view type) {
  if (type == "pred") return 1;
  if (type == "bf16") return 2;
  if (type == "f16x2" || type == "bf16x2") return 4;
  if (type.size() < 2 || std::string_view("busf").find(type[0]) == std::string_view::npos) return 0;
  std::uint32_t bits = 0;
  const bool whole = std::from_chars(type.begin() + 1, type.end(), bits).ptr == type.end();
  return whole && bits >= 8 && bits <= 128 && std::has_single_bit(bits) ? bits / 8 : 0;
}

std::unique_ptr<Module> parse(std::string path, std::string text) {
  auto module = std::make_unique<Module>();
  module->path = std::move(path);
  module->text = std::move(text);
  Parser(*module).parse();
  return module;
}

}  // namespace verbatim::gpu::ptx
