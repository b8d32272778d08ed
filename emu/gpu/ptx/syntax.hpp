// The syntax tree of PTX, and the functions that parse text into it. A library such as NCCL has hundreds of
// megabytes of PTX, so a Module holds only declarations. A function's body is parsed when it first runs.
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
struct DecodedFunction;
}

namespace verbatim::gpu::ptx {

// Thrown when PTX cannot be found, parsed or linked. The message gives the place and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Owns one copy of each name, so that a string_view of a name stays valid after the PTX text is freed.
class NamePool {
 public:
  std::string_view intern(std::string_view name) {
    const auto found = names_.find(name);
    return found != names_.end() ? *found : *names_.emplace(name).first;
  }

 private:
  std::set<std::string, std::less<>> names_;
};

struct Operand {
  enum class Kind : std::uint8_t {
    kName,     // A register, variable or label, with `value` added as an offset.
    kInteger,  // The literal `value`. The float literals 0f... and 0d... are stored here as their bits.
    kReal,     // A decimal floating-point literal. `value` holds the bits of a double.
    kAddress,  // [name + value]. The name may be empty.
    kList,     // {a, b}, (a, b) or a|b. The elements are in `items`.
  };
  Kind kind = Kind::kName;
  bool is_negated = false;  // !name
  std::string_view name{};
  std::uint64_t value = 0;
  std::vector<Operand> items{};
};

// The directives .extern, .visible and .weak. A name with none of them is internal to its module.
enum class Linkage : std::uint8_t { kInternal, kExternal, kVisible, kWeak };

// The declaration of a variable, register or parameter.
struct Variable {
  std::string_view space;  // The state space without its dot, such as "shared".
  std::string_view type;   // The type without its dot, such as "u32".
  std::string_view name;
  std::uint32_t element_bytes = 0;
  std::uint32_t alignment = 1;
  std::uint64_t size = 0;        // The size of the entire variable, in bytes.
  std::uint32_t name_count = 0;  // 20 for %r<20>, which declares %r0 to %r19. 0 for an ordinary name.
  Linkage linkage = Linkage::kInternal;
  std::vector<Operand> initializer;  // One operand for each element.

  bool is_dynamic_shared() const { return space == "shared" && linkage == Linkage::kExternal && size == 0; }
};

struct Instruction {
  Operand guard;            // The predicate in "@p". Its name is empty if the instruction has no guard.
  std::string_view opcode;  // Includes the modifiers, as in "ld.global.u32".
  std::vector<Operand> operands;
  std::uint32_t line = 0;            // The line in the PTX file.
  std::uint32_t location_index = 0;  // An index into Body::locations.
};

struct Label {
  std::string_view name;
};
struct OpenScope {};   // {
struct CloseScope {};  // }
using Statement = std::variant<Instruction, Label, Variable, OpenScope, CloseScope>;

// A line of the CUDA source, from a .loc directive.
struct Location {
  std::uint32_t file = 0;  // A key of Module::source_files.
  std::uint32_t line = 0;
  std::uint32_t inlined_at = 0;  // The index of the call site's Location, or 0 if the line was not inlined.
};

// The parsed body of a function. The names in `statements` point into `text`.
struct Body {
  std::unique_ptr<const std::string> text;
  std::vector<Statement> statements{};
  std::vector<Location> locations{1};  // Element 0 stands for an unknown location.
};

// Sizes along x, y and z.
using Dimensions = std::array<std::uint32_t, 3>;

// The directives that restrict how a kernel may be launched.
struct LaunchBounds {
  std::optional<Dimensions> max_threads;       // .maxntid. Only the product of the three sizes is a limit.
  std::optional<Dimensions> required_threads;  // .reqntid
  std::optional<Dimensions> required_cluster;  // .reqnctapercluster
  std::uint32_t max_cluster_blocks = 0;        // .maxclusterrank
  bool needs_cluster = false;                  // .explicitcluster
};

// A kernel (.entry) or a device function (.func), without its body.
struct Function {
  std::string_view name;
  bool is_kernel = false;
  Linkage linkage = Linkage::kInternal;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  LaunchBounds bounds;

  // The position of the body in the module's text.
  std::uint64_t body_offset = 0;
  std::uint64_t body_bytes = 0;
  std::uint32_t body_line = 0;

  // A launch needs these facts before the body is parsed. They come from scan_body().
  std::vector<Variable> shared_variables;  // The .shared variables that the body declares.
  std::uint64_t local_bytes = 0;           // The total size of its .local variables.
  std::vector<std::string_view> callees;
  std::vector<std::string_view> referenced_names;  // The module's names that it uses outside calls.
  bool has_indirect_calls = false;                 // It may call through a function pointer.

  // Set when a thread first calls the function, and then shared by all processes.
  mutable std::shared_ptr<DecodedFunction> decoded;
};

// The declarations of one PTX file.
struct Module {
  using TextReader = std::function<std::string(std::uint64_t offset, std::uint64_t size)>;

  std::string path;
  TextReader read_text;  // Reads a part of the PTX text, which the module does not keep in memory.
  std::uint64_t text_bytes = 0;
  std::uint32_t target_sm = 0;  // 90 for ".target sm_90".
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Function> functions;          // Only functions that have a body here.
  std::map<std::uint32_t, std::string_view> source_files;  // The .file directives, by number.
  NamePool names;

  std::string read_all_text() const { return read_text(0, text_bytes); }
};

// Returns the size in bytes of a type such as "u32", or 0 if the word is not a type.
std::uint32_t type_bytes(std::string_view type);

// The parsers throw Error. This overload reads all the text once, and does not keep it.
std::unique_ptr<Module> parse_module(std::string path, Module::TextReader read_text,
                                     std::uint64_t text_bytes);
std::unique_ptr<Module> parse_module(std::string path, std::string text);
Body parse_body(const Module& module, const Function& function);

}  // namespace verbatim::gpu::ptx
