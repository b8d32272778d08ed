// A PTX file as written. All names are views into the module's text.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace verbatim::gpu::ptx {

// PTX that cannot be found, read or linked. The message names the place and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Operand {
  enum class Kind : std::uint8_t {
    kName,     // a register, variable or label, plus `value`
    kInteger,  // `value`; also 0f and 0d literals, as their bits
    kReal,     // a decimal literal: `value` holds the bits of a double
    kAddress,  // [name + value]; the name may be empty
    kList,     // {a, b}, (a, b) or a|b
  };
  Kind kind = Kind::kName;
  bool negated = false;
  std::string_view name{};
  std::uint64_t value = 0;
  std::vector<Operand> items{};
};

struct Variable {
  std::string_view space;  // without its dot, as is `type`
  std::string_view type;
  std::string_view name;
  std::uint32_t element_size = 0;
  std::uint32_t alignment = 1;
  std::uint64_t size = 0;
  std::uint32_t range = 0;  // n in name<n>
  bool external = false;
  bool visible = false;
  std::vector<Operand> initializer;
};

struct Instruction {
  Operand guard;  // its name is empty if there is none
  std::string_view opcode;
  std::vector<Operand> operands;
  std::uint32_t line = 0;
  std::uint32_t location = 0;  // an index into the module's; 0 is unknown
};

struct Label {
  std::string_view name;
};
struct OpenScope {};
struct CloseScope {};
using Statement = std::variant<Instruction, Label, Variable, OpenScope, CloseScope>;

struct Function {
  std::string_view name;
  bool kernel = false;
  bool visible = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Statement> body;
};

// A line of the CUDA source, from a .loc directive.
struct Location {
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t inlined_at = 0;
};

struct Module {
  std::string path;
  std::string text;
  std::uint32_t target = 0;  // 90 for sm_90
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Function> functions;  // those with a body
  std::map<std::uint32_t, std::string_view> files;
  std::vector<Location> locations{1};
};

// The size in bytes of a type such as "u32", or 0 if it is none.
std::uint32_t size_of(std::string_view type);

std::unique_ptr<Module> parse(std::string path, std::string text);

}  // namespace verbatim::gpu::ptx
