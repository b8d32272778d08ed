// Converts between YAML text and the Node tree of document.hpp. This is the only file that uses yaml-cpp.
#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "study/input/document/document.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

// Works around a bug in yaml-cpp. Its parser does not consume a token that cannot start a document, such as a
// comma. It reports an endless series of empty documents there, which YAML::LoadAll would store until memory
// runs out. This handler throws when two documents start at the same position.
class StuckParserDetector final : public YAML::EventHandler {
 public:
  void check(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(*this)) {
    }
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnDocumentStart(Mark mark) override {
    if (mark.pos == previous_start_)
      throw YAML::ParserException(mark, "a stray character, such as a comma outside brackets");
    previous_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int previous_start_ = -1;
};

// Where a YAML text came from.
struct YamlSource {
  std::string name;
  bool has_line_numbers;

  std::string location(const YAML::Mark& mark) const {
    return has_line_numbers ? fmt::format("{}:{}", name, std::max(mark.line, 0) + 1) : name;
  }
};

// Copies yaml-cpp's tree into a Node tree. Each YAML alias becomes a copy, so a short text could expand
// exponentially. Two budgets limit how much larger than its text the tree may grow.
class YamlTreeConverter {
 public:
  YamlTreeConverter(const YamlSource& source, std::size_t text_size)
      : source_(source), node_budget_(text_size + kExtraNodes), byte_budget_(2 * text_size + kExtraBytes) {}

  Node convert(const YAML::Node& yaml, const std::string& location, int depth) {
    if (depth > kMaxNestingDepth || node_budget_ == 0) fail_too_large(location);
    --node_budget_;
    Node node{.location = location};
    if (yaml.IsScalar()) {
      node.kind = Node::Kind::kScalar;
      node.text = scalar_text(yaml, location);
      node.quoted = yaml.Tag() == "!";  // YAML gives this tag to every scalar that is not plain.
    } else if (yaml.IsSequence()) {
      node.kind = Node::Kind::kList;
      for (const YAML::Node& item : yaml) {
        const std::string item_location = item.IsNull() ? location : source_.location(item.Mark());
        node.children.push_back(convert(item, item_location, depth + 1));
      }
    } else if (yaml.IsMap()) {
      node.kind = Node::Kind::kMap;
      convert_entries(yaml, node, depth + 1);
    }
    return node;
  }

 private:
  // What aliases may add to the budgets. Both values are arbitrary.
  static constexpr std::size_t kExtraNodes = 100'000;
  static constexpr std::size_t kExtraBytes = 16 << 20;

  void convert_entries(const YAML::Node& yaml, Node& map, int depth) {
    std::set<std::string> keys;
    for (const auto& entry : yaml) {
      const std::string location = source_.location(entry.first.Mark());
      if (!entry.first.IsScalar())
        throw InputError(location, "a key must be a plain word. Put text with braces or brackets in quotes");
      const std::string& key = scalar_text(entry.first, location);
      const bool is_new = keys.insert(key).second;
      if (!is_new) throw InputError(location, fmt::format("'{}' is given twice. Remove one", key));
      map.children.push_back(convert(entry.second, location, depth));
      map.children.back().key = key;
    }
  }

  // Charges the text to the byte budget.
  const std::string& scalar_text(const YAML::Node& scalar, const std::string& location) {
    if (scalar.Scalar().size() > byte_budget_) fail_too_large(location);
    byte_budget_ -= scalar.Scalar().size();
    return scalar.Scalar();
  }

  [[noreturn]] static void fail_too_large(const std::string& location) {
    throw InputError(location, "the document nests too deeply, or its aliases expand too far. Simplify it");
  }

  const YamlSource& source_;
  std::size_t node_budget_;
  std::size_t byte_budget_;
};

// yaml-cpp reports an unclosed bracket where parsing fails, which may be many lines after the bracket.
// Returns a sentence that names the bracket's own line, or an empty string.
std::string describe_unclosed_bracket(const std::string& text, const YAML::Mark& error_mark) {
  std::vector<int> open_bracket_lines;
  int line = 1;
  for (std::size_t i = 0; i < text.size() && line <= error_mark.line + 1; ++i) {
    const bool is_comment = text[i] == '#' && (i == 0 || text[i - 1] == ' ' || text[i - 1] == '\n');
    if (is_comment) i = std::min(text.find('\n', i), text.size() - 1);
    if (text[i] == '\n') ++line;
    if (text[i] == '{' || text[i] == '[') open_bracket_lines.push_back(line);
    if ((text[i] == '}' || text[i] == ']') && !open_bracket_lines.empty()) open_bracket_lines.pop_back();
  }
  if (open_bracket_lines.empty()) return "";
  return fmt::format("A bracket opened on line {} is not closed. ", open_bracket_lines.back());
}

// A tab or a no-break space looks like a space, and may cause an error many lines later. Returns a sentence
// that names the line of the first such character, or an empty string.
std::string describe_invisible_character(const std::string& text) {
  const auto line_at = [&](std::size_t offset) {
    return 1 + std::ranges::count(text.substr(0, offset), '\n');
  };
  if (const std::size_t newline = text.find("\n\t"); newline != std::string::npos)
    return fmt::format("Line {} is indented with a tab. ", line_at(newline + 1));
  if (const std::size_t space = text.find("\u00a0"); space != std::string::npos)
    return fmt::format("Line {} has a no-break space. ", line_at(space));
  return "";
}

Node parse_yaml_document(std::string text, const YamlSource& source) {
  // The YAML specification accepts a lone carriage return as a line break, but yaml-cpp does not.
  if (!has_substring(text, "\n")) std::ranges::replace(text, '\r', '\n');
  try {
    StuckParserDetector().check(text);
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    while (!documents.empty() && documents.back().IsNull()) documents.pop_back();
    if (documents.size() > 1) {
      throw InputError(source.location(documents[1].Mark()),
                       "a second YAML document begins here. Put each scenario in a file of its own");
    }
    const YAML::Node root = documents.empty() ? YAML::Node() : documents[0];
    return YamlTreeConverter(source, text.size()).convert(root, source.location(root.Mark()), /*depth=*/0);
  } catch (const YAML::DeepRecursion& error) {
    throw InputError(source.location(error.mark), "the document nests too deeply. Simplify it");
  } catch (const YAML::Exception& error) {
    std::string hints;
    if (source.has_line_numbers)
      hints = describe_unclosed_bracket(text, error.mark) + describe_invisible_character(text);
    throw InputError(source.location(error.mark),
                     fmt::format("this is not valid YAML: {}. {}Check that brackets and quotes close, that a "
                                 "space follows each colon, and that indentation uses spaces",
                                 error.msg, hints));
  }
}

enum class YamlLayout : std::uint8_t { kBlock, kOneLineIfShort, kOneLine };

bool is_short_collection(const Node& node) {
  constexpr std::size_t kMaxItemsOnOneLine = 8;
  if (node.key == "expect") return node.children.empty();  // Each expectation gets a line of its own.
  return node.children.size() <= kMaxItemsOnOneLine &&
         std::ranges::all_of(node.children, [](const Node& child) { return child.children.empty(); });
}

void emit_yaml(YAML::Emitter& out, const Node& node, YamlLayout layout) {
  if (node.kind == Node::Kind::kNull) {
    out << YAML::Null;
    return;
  }
  if (node.kind == Node::Kind::kScalar) {
    if (node.quoted) out << YAML::DoubleQuoted;
    out << node.text;
    return;
  }
  const bool is_map = node.kind == Node::Kind::kMap;
  const bool is_one_line =
      layout == YamlLayout::kOneLine || (layout == YamlLayout::kOneLineIfShort && is_short_collection(node));
  const YamlLayout child_layout = layout == YamlLayout::kBlock ? YamlLayout::kOneLineIfShort : layout;
  out << (is_one_line ? YAML::Flow : YAML::Block);
  out << (is_map ? YAML::BeginMap : YAML::BeginSeq);
  for (const Node& child : node.children) {
    if (is_map) out << YAML::Key << child.key << YAML::Value;
    emit_yaml(out, child, child_layout);
  }
  out << (is_map ? YAML::EndMap : YAML::EndSeq);
}

}  // namespace

Node parse_yaml(std::string text, const std::string& file_name) {
  return parse_yaml_document(std::move(text), {.name = file_name, .has_line_numbers = true});
}

Node parse_yaml_fragment(std::string text, const std::string& location) {
  return parse_yaml_document(std::move(text), {.name = location, .has_line_numbers = false});
}

std::string to_yaml(const Node& root) {
  YAML::Emitter out;
  emit_yaml(out, root, YamlLayout::kBlock);
  return std::string(out.c_str()) + "\n";
}

std::string to_one_line_yaml(const Node& node) {
  YAML::Emitter out;
  emit_yaml(out, node, YamlLayout::kOneLine);
  return out.c_str();
}

}  // namespace verbatim::study
