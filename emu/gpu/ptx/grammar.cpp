#include "emu/gpu/ptx/grammar.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

namespace verbatim::gpu::ptx {
namespace {

constexpr int kMaxNesting = 16;
constexpr std::uint64_t kMaxVariableSize = std::uint64_t{1} << 36;

void flatten(Operand value, std::vector<Operand>& values) {
  if (value.kind != Operand::Kind::kList) return values.push_back(std::move(value));
  for (Operand& item : value.items) flatten(std::move(item), values);
}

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

bool Grammar::at_state_space() const {
  const std::string_view token = lexer_.peek();
  return token == ".reg" || token == ".param" || token == ".local" || token == ".shared" ||
         token == ".global" || token == ".const";
}

void Grammar::skip_past(std::string_view token) {
  while (lexer_.next() != token) {
  }
}

// The state space, and the type and attributes that follow it.
Variable Grammar::head() {
  if (!at_state_space()) lexer_.fail("a state space");
  Variable variable;
  variable.space = keep(lexer_.next().substr(1));
  std::uint32_t lanes = 1;
  bool pointee = false;
  while (lexer_.at_directive()) {
    const std::string_view word = lexer_.next().substr(1);
    if (word == "align") {
      const std::uint64_t alignment = lexer_.integer();
      if (!std::has_single_bit(alignment) || alignment > 1U << 20) lexer_.fail("a sensible alignment before");
      if (!pointee) variable.alignment = static_cast<std::uint32_t>(alignment);
    } else if (word == "attribute") {
      skip_past(")");
    } else if (size_of(word) > 0) {
      variable.type = keep(word);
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

Variable Grammar::declarator(Variable variable) {
  variable.name = keep(lexer_.name());
  if (lexer_.accept("<")) {
    variable.range = static_cast<std::uint32_t>(lexer_.integer());
    lexer_.expect(">");
  }
  while (lexer_.accept("[")) {
    const std::uint64_t count = lexer_.peek() == "]" ? 0 : lexer_.integer();
    if (count > 0 && variable.size > kMaxVariableSize / count) lexer_.fail("a smaller array before");
    variable.size *= count;
    lexer_.expect("]");
  }
  if (lexer_.accept("=")) flatten(operand(0), variable.initializer);
  variable.size = std::max<std::uint64_t>(variable.size, variable.initializer.size() * variable.element_size);
  return variable;
}

std::vector<Variable> Grammar::declaration() {
  const Variable common = head();
  std::vector<Variable> variables;
  do {
    variables.push_back(declarator(common));
  } while (lexer_.accept(","));
  lexer_.expect(";");
  return variables;
}

Operand Grammar::number() {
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

Operand Grammar::list(std::string_view close, int depth) {
  Operand result{.kind = Operand::Kind::kList};
  while (!lexer_.accept(close)) {
    result.items.push_back(operand(depth + 1));
    if (lexer_.peek() != close) lexer_.expect(",");
  }
  return result;
}

Operand Grammar::operand(int depth) {
  if (depth > kMaxNesting) lexer_.fail("less nesting");
  if (lexer_.accept("{")) return list("}", depth);
  if (lexer_.accept("(")) return list(")", depth);
  if (lexer_.accept("[")) {
    Operand address = list("]", depth);
    if (address.items.size() != 1) return address;  // a texture, which no instruction here accepts
    return {.kind = Operand::Kind::kAddress, .name = address.items[0].name, .value = address.items[0].value};
  }
  Operand result;
  if (lexer_.at_number() || lexer_.peek() == "-") {
    result = number();
    // In an initializer, 0xFF00(name) picks one byte of an address: the mask, then the name.
    if (lexer_.accept("(")) result.items = list(")", depth).items;
    return result;
  }
  result.negated = lexer_.accept("!");
  result.name = keep(lexer_.name());
  if (result.name == "generic" && lexer_.accept("(")) {
    result.name = keep(lexer_.name());
    lexer_.expect(")");
  }
  while (lexer_.accept("+") || lexer_.peek() == "-") result.value += number().value;
  return result;
}

}  // namespace verbatim::gpu::ptx
