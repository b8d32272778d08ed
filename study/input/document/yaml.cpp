// The only file that sees yaml-cpp.
#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "study/input/document/document.hpp"
#include "study/input/scenario/limits.hpp"

namespace verbatim::study {
namespace {

// yaml-cpp does not consume a token that cannot begin a document, such as a comma. It finds empty documents
// before it without end, and LoadAll keeps them all.
class ProgressCheck final : public YAML::EventHandler {
 public:
  void run(const std::string& text) {
    std::istringstream stream(text);
    for (YAML::Parser parser(stream); parser.HandleNextDocument(*this);) {
    }
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray character, such as a comma outside brackets");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

class Converter {
 public:
  // Aliases may repeat a part of the text, but not blow it up.
  Converter(std::string origin, bool numbered, std::size_t text_size)
      : origin_(std::move(origin)),
        numbered_(numbered),
        budget_(text_size + 100'000),
        text_budget_(2 * text_size + (16 << 20)) {}

  std::string place(const YAML::Mark& mark) const {
    return numbered_ ? fmt::format("{}:{}", origin_, std::max(mark.line, 0) + 1) : origin_;
  }

  Node convert(const YAML::Node& from, const std::string& at, int depth) {
    if (depth > kMaxDepth || budget_-- == 0) refuse(at);
    Node node{.place = at};
    if (from.IsScalar()) {
      node.kind = Node::Kind::kScalar;
      node.text = text_of(from, at);
      node.quoted = from.Tag() == "!";
    } else if (from.IsSequence()) {
      node.kind = Node::Kind::kList;
      for (const YAML::Node& item : from)
        node.children.push_back(convert(item, item.IsNull() ? at : place(item.Mark()), depth + 1));
    } else if (from.IsMap()) {
      node.kind = Node::Kind::kMap;
      std::set<std::string> seen;
      for (const auto& entry : from) {
        const std::string here = place(entry.first.Mark());
        if (!entry.first.IsScalar())
          throw InputError(here, "a key must be a plain word. Put text with braces or brackets in quotes");
        const std::string& key = text_of(entry.first, here);
        if (!seen.insert(key).second)
          throw InputError(here, fmt::format("'{}' is given twice. Remove one", key));
        node.children.emplace_back(convert(entry.second, here, depth + 1)).key = key;
      }
    }
    return node;
  }

 private:
  [[noreturn]] static void refuse(const std::string& at) {
    throw InputError(at, "this nests too deeply, or its aliases expand too far. Write it out more simply");
  }

  const std::string& text_of(const YAML::Node& scalar, const std::string& at) {
    if (scalar.Scalar().size() > text_budget_) refuse(at);
    text_budget_ -= scalar.Scalar().size();
    return scalar.Scalar();
  }

  std::string origin_;
  bool numbered_;
  std::size_t budget_;  // of nodes
  std::size_t text_budget_;
};

bool is_flat(const Node& node) {
  return node.children.size() <= 8 &&
         std::ranges::all_of(node.children, [](const Node& child) { return child.children.empty(); });
}

enum class Layout : std::uint8_t { kBlock, kOneLineIfFlat, kOneLine };

void emit(YAML::Emitter& out, const Node& node, Layout layout) {
  if (node.kind == Node::Kind::kNull) return void(out << YAML::Null);
  if (node.kind == Node::Kind::kScalar)
    return void(node.quoted ? out << YAML::DoubleQuoted << node.text : out << node.text);
  const bool is_map = node.kind == Node::Kind::kMap;
  const bool fits = is_flat(node) && (node.key != "expect" || node.children.empty());
  out << (layout == Layout::kOneLine || (layout == Layout::kOneLineIfFlat && fits) ? YAML::Flow
                                                                                   : YAML::Block);
  out << (is_map ? YAML::BeginMap : YAML::BeginSeq);
  for (const Node& child : node.children) {
    if (is_map) out << YAML::Key << child.key << YAML::Value;
    emit(out, child, std::max(layout, Layout::kOneLineIfFlat));
  }
  out << (is_map ? YAML::EndMap : YAML::EndSeq);
}

// yaml-cpp finds an unclosed bracket where the text can no longer go on, which may be many lines later.
std::string unclosed_bracket(const std::string& text, const YAML::Mark& mark) {
  std::vector<int> open;
  int line = 1;
  for (std::size_t at = 0; at < text.size() && line <= mark.line + 1; ++at) {
    if (text[at] == '#' && (at == 0 || text[at - 1] == ' ' || text[at - 1] == '\n'))
      at = std::min(text.find('\n', at), text.size() - 1);
    if (text[at] == '\n') ++line;
    if (text[at] == '{' || text[at] == '[') open.push_back(line);
    if ((text[at] == '}' || text[at] == ']') && !open.empty()) open.pop_back();
  }
  return open.empty() ? "" : fmt::format("A bracket opened on line {} is not closed. ", open.back());
}

// Either may be the cause of an error lines later, and neither can be seen.
std::string invisible_characters(const std::string& text) {
  const auto line_at = [&](std::size_t at) { return 1 + std::ranges::count(text.substr(0, at + 1), '\n'); };
  if (const std::size_t at = text.find("\n\t"); at != std::string::npos)
    return fmt::format("Line {} is indented with a tab. ", line_at(at));
  const std::size_t at = text.find("\u00a0");
  return at != std::string::npos ? fmt::format("Line {} has a no-break space. ", line_at(at)) : "";
}

}  // namespace

Node parse_yaml(std::string text, const std::string& origin, bool numbered) {
  // YAML takes a lone carriage return for a line break, and yaml-cpp does not.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  Converter converter(origin, numbered, text.size());
  try {
    ProgressCheck().run(text);
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    while (!documents.empty() && documents.back().IsNull()) documents.pop_back();
    if (documents.size() > 1) {
      throw InputError(converter.place(documents[1].Mark()),
                       "a second YAML document begins here. Keep one scenario to a file");
    }
    const YAML::Node root = documents.empty() ? YAML::Node() : documents[0];
    return converter.convert(root, converter.place(root.Mark()), 0);
  } catch (const YAML::DeepRecursion& error) {
    throw InputError(converter.place(error.mark), "this nests too deeply. Write it out more simply");
  } catch (const YAML::Exception& error) {
    throw InputError(
        converter.place(error.mark),
        fmt::format(
            "this is not valid YAML: {}. {}Check that brackets and quotes close, that a space follows "
            "each colon, and that indentation uses spaces",
            error.msg, numbered ? unclosed_bracket(text, error.mark) + invisible_characters(text) : ""));
  }
}

std::string to_yaml(const Node& root) {
  YAML::Emitter out;
  emit(out, root, Layout::kBlock);
  return std::string(out.c_str()) + "\n";
}

std::string to_one_line_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node, Layout::kOneLine);
  return out.c_str();
}

}  // namespace verbatim::study
