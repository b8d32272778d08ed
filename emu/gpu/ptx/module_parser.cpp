// Parses the directives and declarations of a PTX module. Function bodies are only scanned.
#include <algorithm>
#include <charconv>
#include <utility>

#include "emu/gpu/ptx/body_scan.hpp"
#include "emu/gpu/ptx/parser_base.hpp"

namespace verbatim::gpu::ptx {
namespace {

class ModuleParser : ParserBase {
 public:
  ModuleParser(Module& module, const std::string& text)
      : ParserBase(Lexer(module.path, text), &module.names), module_(module) {}

  void parse() {
    if (lexer_.peek() != ".version") lexer_.fail_expecting("'.version'");
    while (!lexer_.is_at_end()) parse_directive();
  }

 private:
  void parse_directive() {
    if (lexer_.peek() == ".version" || lexer_.peek() == ".pragma") {
      skip_line();
    } else if (lexer_.accept(".section")) {
      skip_section();
    } else if (lexer_.accept(".address_size")) {
      lexer_.expect("64");
    } else if (lexer_.accept(".target")) {
      parse_target();
    } else if (lexer_.accept(".file")) {
      parse_source_file();
    } else {
      const Linkage linkage = parse_linkage();
      if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") {
        parse_function(linkage);
      } else {
        parse_variables(linkage);
      }
    }
  }

  void skip_line() {
    const std::uint32_t line = lexer_.line();
    while (!lexer_.is_at_end() && lexer_.line() == line) lexer_.read_token();
  }

  // A section holds debugging data. It has no nested braces, so it ends at the first closing brace.
  void skip_section() {
    const std::string_view text = lexer_.remaining_text();
    const std::string_view section = text.substr(0, text.find('}'));
    lexer_.skip_text(section.size(), static_cast<std::uint32_t>(std::ranges::count(section, '\n')));
    lexer_.expect("}");
  }

  void parse_target() {
    constexpr std::string_view kPrefix = "sm_";
    do {
      const std::string_view name = lexer_.read_name();
      if (name.starts_with(kPrefix))
        std::from_chars(name.begin() + kPrefix.size(), name.end(), module_.target);
    } while (lexer_.accept(","));
  }

  void parse_source_file() {
    const auto number = static_cast<std::uint32_t>(lexer_.read_integer());
    const std::string_view quoted = lexer_.peek();
    if (quoted.size() < 2 || !quoted.starts_with('"')) lexer_.fail_expecting("a file name");
    module_.source_files[number] = intern(quoted.substr(1, quoted.size() - 2));
    skip_line();
  }

  Linkage parse_linkage() {
    if (lexer_.accept(".extern")) return Linkage::kExternal;
    if (lexer_.accept(".visible")) return Linkage::kVisible;
    if (lexer_.accept(".weak") || lexer_.accept(".common")) return Linkage::kWeak;
    return Linkage::kInternal;
  }

  void parse_variables(Linkage linkage) {
    if (!is_at_state_space()) lexer_.fail_expecting("a variable or a function");
    for (Variable& variable : parse_declaration()) {
      variable.linkage = linkage;
      declared_names_.insert(variable.name);
      // An .extern declaration must not replace an earlier definition.
      if (linkage != Linkage::kExternal || !module_.variables.contains(variable.name))
        module_.variables[variable.name] = std::move(variable);
    }
  }

  void parse_function(Linkage linkage) {
    Function function;
    function.linkage = linkage;
    function.kernel = lexer_.read_token() == ".entry";
    if (lexer_.accept(".attribute")) {
      skip_past(")");
      lexer_.accept(")");
    }
    function.results = parse_optional_parameter_list();
    function.name = intern(lexer_.read_name());
    function.parameters = parse_optional_parameter_list();
    function.bounds = parse_launch_bounds();
    declared_names_.insert(function.name);
    const bool is_prototype = lexer_.accept(";");
    if (is_prototype) return;
    scan_and_skip_body(function);
    module_.functions[function.name] = std::move(function);
  }

  std::vector<Variable> parse_optional_parameter_list() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      parameters.push_back(parse_declarator(parse_specifiers()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  // Other directives in this position, such as .minnctapersm and .noreturn, affect no result and are ignored.
  LaunchBounds parse_launch_bounds() {
    LaunchBounds bounds;
    while (lexer_.peek() != "{" && lexer_.peek() != ";") {
      const std::string_view word = lexer_.read_token();
      if (word == ".pragma") skip_past(";");
      if (word == ".maxntid") bounds.max_threads = parse_dimensions();
      if (word == ".reqntid") bounds.required_threads = parse_dimensions();
      if (word == ".reqnctapercluster") bounds.required_cluster = parse_dimensions();
      if (word == ".maxclusterrank") bounds.max_cluster_blocks = parse_count();
      if (word == ".explicitcluster") bounds.needs_cluster = true;
    }
    return bounds;
  }

  Dimensions parse_dimensions() {
    Dimensions size{parse_count(), 1, 1};
    for (std::size_t axis = 1; axis < size.size() && lexer_.accept(","); ++axis) size[axis] = parse_count();
    return size;
  }

  std::uint32_t parse_count() {
    const std::uint64_t count = lexer_.read_integer();
    if (count == 0 || count > UINT16_MAX) lexer_.fail_expecting("the preceding count to be from 1 to 65535");
    return static_cast<std::uint32_t>(count);
  }

  void scan_and_skip_body(Function& function) {
    const std::string_view text = lexer_.remaining_text();
    const std::optional<BodyScan> scan = scan_body(text);
    if (!scan) lexer_.fail_expecting("a function body with a closing brace");
    function.body_offset = module_.text_bytes - text.size();
    function.body_bytes = scan->bytes;
    function.body_line = lexer_.line();
    function.has_indirect_calls = scan->has_indirect_calls;
    for (const std::string_view declaration : scan->declarations) {
      const auto lines_before =
          static_cast<std::uint32_t>(std::count(text.begin(), declaration.begin(), '\n'));
      ParserBase parser(Lexer(module_.path, declaration, function.body_line + lines_before), &module_.names);
      for (Variable& variable : parser.parse_declaration()) {
        if (variable.space == "local") function.local_bytes += variable.size;
        if (variable.space == "shared") function.shared_variables.push_back(std::move(variable));
      }
    }
    function.callees = select_declared_names(scan->words_in_calls);
    function.referenced_names = select_declared_names(scan->other_words);
    lexer_.skip_text(scan->bytes, scan->newlines);
  }

  std::vector<std::string_view> select_declared_names(const std::set<std::string_view>& words) const {
    std::vector<std::string_view> names;
    for (const std::string_view word : words) {
      if (const auto name = declared_names_.find(word); name != declared_names_.end()) names.push_back(*name);
    }
    return names;
  }

  Module& module_;
  std::set<std::string_view> declared_names_;  // The variables and functions that have been declared so far.
};

}  // namespace

std::unique_ptr<Module> parse_module(std::string path, Module::TextReader read_text,
                                     std::uint64_t text_bytes) {
  auto module = std::make_unique<Module>();
  module->path = std::move(path);
  module->read_text = std::move(read_text);
  module->text_bytes = text_bytes;
  ModuleParser(*module, module->read_all_text()).parse();
  return module;
}

std::unique_ptr<Module> parse_module(std::string path, std::string text) {
  const std::size_t text_bytes = text.size();
  auto read_text = [owned_text = std::move(text)](std::uint64_t offset, std::uint64_t size) {
    return owned_text.substr(offset, size);
  };
  return parse_module(std::move(path), std::move(read_text), text_bytes);
}

}  // namespace verbatim::gpu::ptx
