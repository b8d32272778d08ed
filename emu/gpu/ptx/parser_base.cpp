#include "emu/gpu/ptx/parser_base.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

namespace verbatim::gpu::ptx {
namespace {

// PTX is untrusted input. These limits keep it from overflowing the stack or an integer. Their values are
// arbitrary.
constexpr int kMaxListNesting = 16;
constexpr std::uint64_t kMaxVariableBytes = std::uint64_t{1} << 36;
constexpr std::uint64_t kMaxAlignment = 1 << 20;

// Appends the elements of a nested initializer list to `elements`.
void flatten(Operand initializer, std::vector<Operand>& elements) {
  if (initializer.kind != Operand::Kind::kList) {
    elements.push_back(std::move(initializer));
    return;
  }
  for (Operand& item : initializer.items) flatten(std::move(item), elements);
}

}  // namespace

std::uint32_t type_bytes(std::string_view type) {
  if (type == "pred") return 1;
  if (type == "bf16") return 2;
  if (type == "f16x2" || type == "bf16x2") return 4;
  // Every other type is b (bits), u (unsigned), s (signed) or f (float), followed by a width in bits.
  if (type.size() < 2 || std::string_view("busf").find(type[0]) == std::string_view::npos) return 0;
  std::uint32_t bits = 0;
  const bool ends_with_width = std::from_chars(type.begin() + 1, type.end(), bits).ptr == type.end();
  const bool is_valid_width = bits >= 8 && bits <= 128 && std::has_single_bit(bits);
  return ends_with_width && is_valid_width ? bits / 8 : 0;
}

bool ParserBase::is_at_state_space() const {
  const std::string_view token = lexer_.peek();
  return token == ".reg" || token == ".param" || token == ".local" || token == ".shared" ||
         token == ".global" || token == ".const";
}

void ParserBase::skip_past(std::string_view token) {
  while (lexer_.read_token() != token) {
  }
}

Variable ParserBase::parse_specifiers() {
  if (!is_at_state_space()) lexer_.fail_expecting("a state space");
  Variable variable;
  variable.space = intern(lexer_.read_token().substr(1));
  std::uint32_t vector_length = 1;
  // An .align that follows .ptr describes the memory that the parameter points to, not the parameter.
  bool is_after_ptr = false;
  while (lexer_.is_at_directive()) {
    const std::string_view word = lexer_.read_token().substr(1);
    if (word == "align") {
      const std::uint64_t alignment = lexer_.read_integer();
      if (!std::has_single_bit(alignment) || alignment > kMaxAlignment)
        lexer_.fail_expecting("the preceding alignment to be a power of two of at most 1 MiB");
      if (!is_after_ptr) variable.alignment = static_cast<std::uint32_t>(alignment);
    } else if (word == "attribute") {
      skip_past(")");
    } else if (word == "ptr") {
      is_after_ptr = true;
    } else if (word == "v2") {
      vector_length = 2;
    } else if (word == "v4") {
      vector_length = 4;
    } else if (type_bytes(word) > 0) {
      variable.type = intern(word);
    }
  }
  variable.element_bytes = type_bytes(variable.type);
  if (variable.element_bytes == 0) lexer_.fail_expecting("a type");
  const std::uint32_t vector_bytes = variable.element_bytes * vector_length;
  variable.size = vector_bytes;
  variable.alignment = std::max(variable.alignment, vector_bytes);
  return variable;
}

Variable ParserBase::parse_declarator(Variable variable) {
  variable.name = intern(lexer_.read_name());
  if (lexer_.accept("<")) {
    variable.name_count = static_cast<std::uint32_t>(lexer_.read_integer());
    lexer_.expect(">");
  }
  while (lexer_.accept("[")) {
    const std::uint64_t array_length = lexer_.peek() == "]" ? 0 : lexer_.read_integer();
    if (array_length > 0 && variable.size > kMaxVariableBytes / array_length)
      lexer_.fail_expecting("an array of at most 64 GiB");
    variable.size *= array_length;
    lexer_.expect("]");
  }
  if (lexer_.accept("=")) flatten(parse_operand(), variable.initializer);
  // An array that is declared with [] gets its size from its initializer.
  variable.size =
      std::max<std::uint64_t>(variable.size, variable.initializer.size() * variable.element_bytes);
  return variable;
}

std::vector<Variable> ParserBase::parse_declaration() {
  const Variable specifiers = parse_specifiers();
  std::vector<Variable> variables;
  do {
    variables.push_back(parse_declarator(specifiers));
  } while (lexer_.accept(","));
  lexer_.expect(";");
  return variables;
}

Operand ParserBase::parse_number() {
  const bool is_negative = lexer_.accept("-");
  const std::string_view text = lexer_.peek();
  if (text.find('.') == std::string_view::npos) {
    const std::uint64_t value = lexer_.read_integer();
    return {.kind = Operand::Kind::kInteger, .value = is_negative ? -value : value};
  }
  double real = 0;
  if (std::from_chars(text.begin(), text.end(), real).ptr != text.end()) lexer_.fail_expecting("a number");
  lexer_.read_token();
  return {.kind = Operand::Kind::kReal, .value = std::bit_cast<std::uint64_t>(is_negative ? -real : real)};
}

Operand ParserBase::parse_list(std::string_view closing_bracket, int depth) {
  Operand list{.kind = Operand::Kind::kList};
  while (!lexer_.accept(closing_bracket)) {
    list.items.push_back(parse_operand(depth + 1));
    if (lexer_.peek() != closing_bracket) lexer_.expect(",");
  }
  return list;
}

Operand ParserBase::parse_operand(int depth) {
  if (depth > kMaxListNesting) lexer_.fail_expecting("fewer nested brackets");
  if (lexer_.accept("{")) return parse_list("}", depth);
  if (lexer_.accept("(")) return parse_list(")", depth);
  if (lexer_.accept("[")) {
    Operand list = parse_list("]", depth);
    // Several items in square brackets are a texture operand, which no implemented instruction accepts.
    if (list.items.size() != 1) return list;
    return {.kind = Operand::Kind::kAddress, .name = list.items[0].name, .value = list.items[0].value};
  }
  Operand operand;
  if (lexer_.is_at_number() || lexer_.peek() == "-") {
    operand = parse_number();
    // In an initializer, 0xFF00(name) selects one byte of an address. The mask goes into `value`, and the
    // name into `items`.
    if (lexer_.accept("(")) operand.items = parse_list(")", depth).items;
    return operand;
  }
  operand.is_negated = lexer_.accept("!");
  operand.name = intern(lexer_.read_name());
  if (operand.name == "generic" && lexer_.accept("(")) {
    operand.name = intern(lexer_.read_name());
    lexer_.expect(")");
  }
  while (lexer_.accept("+") || lexer_.peek() == "-") operand.value += parse_number().value;
  return operand;
}

}  // namespace verbatim::gpu::ptx
