// PTX as written. A library such as NCCL has hundreds of megabytes of it, so a module holds only its
// declarations, and a function's body is parsed when it is first run.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace verbatim::gpu {
struct Routine;
}

namespace verbatim::gpu::ptx {

// PTX that cannot be found, read or linked. The message names the place and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Keeps names when the text that they came from has gone.
class Names {
 public:
  std::string_view keep(std::string_view name) {
    const auto found = names_.find(name);
    return found != names_.end() ? *found : *names_.emplace(name).first;
  }

 private:
  std::set<std::string, std::less<>> names_;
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

enum class Linkage : std::uint8_t { kInternal, kExternal, kVisible, kWeak };

struct Variable {
  std::string_view space;  // without its dot, as is `type`
  std::string_view type;
  std::string_view name;
  std::uint32_t element_size = 0;
  std::uint32_t alignment = 1;
  std::uint64_t size = 0;
  std::uint32_t range = 0;  // n in name<n>
  Linkage linkage = Linkage::kInternal;
  std::vector<Operand> initializer;

  bool is_dynamic_shared() const { return space == "shared" && linkage == Linkage::kExternal && size == 0; }
};

struct Instruction {
  Operand guard;  // its name is empty if there is none
  std::string_view opcode;
  std::vector<Operand> operands;
  std::uint32_t line = 0;
  std::uint32_t location = 0;  // an index into the body's; 0 is unknown
};

struct Label {
  std::string_view name;
};
struct OpenScope {};
struct CloseScope {};
using Statement = std::variant<Instruction, Label, Variable, OpenScope, CloseScope>;

// A line of the CUDA source, from a .loc directive.
struct Location {
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t inlined_at = 0;
};

// Its names are views into its text.
struct Body {
  std::unique_ptr<const std::string> text;
  std::vector<Statement> statements{};
  std::vector<Location> locations{1};
};

using Dimensions = std::array<std::uint32_t, 3>;

// The directives that restrict how a kernel is launched.
struct LaunchBounds {
  std::optional<Dimensions> max_threads;       // .maxntid: only their product counts
  std::optional<Dimensions> required_threads;  // .reqntid
  std::optional<Dimensions> required_cluster;  // .reqnctapercluster
  std::uint32_t max_cluster_blocks = 0;        // .maxclusterrank
  bool needs_cluster = false;                  // .explicitcluster
};

struct Function {
  std::string_view name;
  bool kernel = false;
  Linkage linkage = Linkage::kInternal;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  LaunchBounds bounds;

  // Where the body lies in the module's text.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t line = 0;

  // What a launch must know of the body before it is parsed.
  std::vector<Variable> shared;  // declared in it
  std::uint64_t local_bytes = 0;
  std::vector<std::string_view> callees;
  std::vector<std::string_view> operands;  // the module's variables and functions that it names otherwise
  bool calls_indirectly = false;

  mutable std::shared_ptr<Routine> routine;  // once it has been decoded, for all processes
};

struct Module {
  using Reader = std::function<std::string(std::uint64_t offset, std::uint64_t size)>;

  std::string path;
  Reader read;               // gives a part of its text
  std::uint64_t size = 0;    // of that text
  std::uint32_t target = 0;  // 90 for sm_90
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Function> functions;  // those with a body
  std::map<std::uint32_t, std::string_view> files;
  Names names;
};

// The size in bytes of a type such as "u32", or 0 if it is none.
std::uint32_t size_of(std::string_view type);

// Reads the whole text once, and does not keep it.
std::unique_ptr<Module> parse(std::string path, Module::Reader read, std::uint64_t size);
std::unique_ptr<Module> parse(std::string path, std::string text);
Body parse_body(const Module& module, const Function& function);

}  // namespace verbatim::gpu::ptx
