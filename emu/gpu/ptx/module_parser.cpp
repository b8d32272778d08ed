// The directives and declarations of a module.
#include <algorithm>
#include <charconv>
#include <utility>

#include "emu/gpu/ptx/grammar.hpp"
#include "emu/gpu/ptx/skim.hpp"

namespace verbatim::gpu::ptx {
namespace {

class ModuleParser : Grammar {
 public:
  ModuleParser(Module& module, const std::string& text)
      : Grammar(Lexer(module.path, text), &module.names), module_(module) {}

  void parse() {
    if (lexer_.peek() != ".version") lexer_.fail("'.version'");
    while (!lexer_.peek().empty()) directive();
  }

 private:
  void skip_line() {
    for (const std::uint32_t line = lexer_.line(); !lexer_.peek().empty() && lexer_.line() == line;)
      lexer_.next();
  }

  // It holds debugging data, and no other brace.
  void skip_section() {
    const std::string_view section = lexer_.rest().substr(0, lexer_.rest().find('}'));
    lexer_.skip(section.size(), static_cast<std::uint32_t>(std::ranges::count(section, '\n')));
    lexer_.expect("}");
  }

  Linkage linkage() {
    if (lexer_.accept(".extern")) return Linkage::kExternal;
    if (lexer_.accept(".visible")) return Linkage::kVisible;
    return lexer_.accept(".weak") || lexer_.accept(".common") ? Linkage::kWeak : Linkage::kInternal;
  }

  void directive() {
    if (lexer_.peek() == ".version" || lexer_.peek() == ".pragma") return skip_line();
    if (lexer_.accept(".section")) return skip_section();
    if (lexer_.accept(".address_size")) return lexer_.expect("64");
    if (lexer_.accept(".target")) return target();
    if (lexer_.accept(".file")) return file();
    const Linkage link = linkage();
    if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") return function(link);
    if (!at_state_space()) lexer_.fail("a variable or a function");
    for (Variable& variable : declaration()) {
      variable.linkage = link;
      declared_.insert(variable.name);
      if (link != Linkage::kExternal || !module_.variables.contains(variable.name))
        module_.variables[variable.name] = std::move(variable);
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
    module_.files[number] = keep(lexer_.peek().substr(1, lexer_.peek().size() - 2));
    skip_line();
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

  std::uint32_t count() {
    const std::uint64_t value = lexer_.integer();
    if (value == 0 || value > UINT16_MAX) lexer_.fail("a sensible count before");
    return static_cast<std::uint32_t>(value);
  }

  Dimensions dimensions() {
    Dimensions size{count(), 1, 1};
    for (std::size_t axis = 1; axis < size.size() && lexer_.accept(","); ++axis) size[axis] = count();
    return size;
  }

  // The other directives here, such as .minnctapersm and .noreturn, change no result.
  LaunchBounds bounds() {
    LaunchBounds bounds;
    while (lexer_.peek() != "{" && lexer_.peek() != ";") {
      const std::string_view word = lexer_.next();
      if (word == ".pragma") skip_past(";");
      if (word == ".maxntid") bounds.max_threads = dimensions();
      if (word == ".reqntid") bounds.required_threads = dimensions();
      if (word == ".reqnctapercluster") bounds.required_cluster = dimensions();
      if (word == ".maxclusterrank") bounds.max_cluster_blocks = count();
      if (word == ".explicitcluster") bounds.needs_cluster = true;
    }
    return bounds;
  }

  void function(Linkage link) {
    Function function;
    function.linkage = link;
    function.kernel = lexer_.next() == ".entry";
    if (lexer_.accept(".attribute")) {
      skip_past(")");
      lexer_.accept(")");
    }
    function.results = parameters();
    function.name = keep(lexer_.name());
    function.parameters = parameters();
    function.bounds = bounds();
    declared_.insert(function.name);
    if (lexer_.accept(";")) return;
    skip_body(function);
    module_.functions[function.name] = std::move(function);
  }

  void skip_body(Function& function) {
    const std::string_view text = lexer_.rest();
    const std::optional<Skimmed> body = skim(text);
    if (!body) lexer_.fail("a body that is closed");
    function.offset = module_.size - text.size();
    function.size = body->size;
    function.line = lexer_.line();
    function.calls_indirectly = body->calls_indirectly;
    for (const std::string_view rest : body->declarations) {
      const auto lines = static_cast<std::uint32_t>(std::count(text.begin(), rest.begin(), '\n'));
      Grammar grammar(Lexer(module_.path, rest, function.line + lines), &module_.names);
      for (Variable& variable : grammar.declaration()) {
        if (variable.space == "local") function.local_bytes += variable.size;
        if (variable.space == "shared") function.shared.push_back(std::move(variable));
      }
    }
    function.callees = declared_among(body->in_calls);
    function.operands = declared_among(body->elsewhere);
    lexer_.skip(body->size, body->lines);
  }

  std::vector<std::string_view> declared_among(const std::set<std::string_view>& words) const {
    std::vector<std::string_view> names;
    for (const std::string_view word : words) {
      if (const auto name = declared_.find(word); name != declared_.end()) names.push_back(*name);
    }
    return names;
  }

  Module& module_;
  std::set<std::string_view> declared_;
};

}  // namespace

std::unique_ptr<Module> parse(std::string path, Module::Reader read, std::uint64_t size) {
  auto module = std::make_unique<Module>();
  module->path = std::move(path);
  module->read = std::move(read);
  module->size = size;
  ModuleParser(*module, module->read(0, size)).parse();
  return module;
}

std::unique_ptr<Module> parse(std::string path, std::string text) {
  const std::size_t size = text.size();
  return parse(
      std::move(path),
      [whole = std::move(text)](std::uint64_t offset, std::uint64_t part) {
        return whole.substr(offset, part);
      },
      size);
}

}  // namespace verbatim::gpu::ptx
