// Checks the text of the manual: its example scenarios, its lists of metrics and rules, and its links.
// tests/install/guides_test.cpp runs the commands that the manual shows.
#include <gtest/gtest.h>

#include <cctype>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "emu/check/finding.hpp"
#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;

// Returns every Markdown file of the checkout, except those in hidden folders and build folders.
std::vector<fs::path> find_markdown_files() {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(source_path("")), end; entry != end; ++entry) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    const bool is_build_folder = entry->is_directory() && fs::exists(path / "CMakeCache.txt");
    const bool is_untracked_top_folder =
        entry.depth() == 0 && (name.starts_with("build") || name == "shared");
    if (name.starts_with('.') || is_build_folder || is_untracked_top_folder) {
      entry.disable_recursion_pending();
    } else if (path.extension() == ".md") {
      files.push_back(path);
    }
  }
  return files;
}

// Returns the lines of a Markdown file that are outside its fenced code blocks.
std::vector<std::string> read_prose_lines(const fs::path& file) {
  std::vector<std::string> lines;
  std::istringstream text(read_text(file));
  const std::regex fence(" *```.*");
  bool is_in_code_block = false;
  for (std::string line; std::getline(text, line);) {
    if (std::regex_match(line, fence)) {
      is_in_code_block = !is_in_code_block;
    } else if (!is_in_code_block) {
      lines.push_back(line);
    }
  }
  return lines;
}

// Returns the anchor that GitHub gives a heading: lower case, without punctuation, and with hyphens for
// spaces.
std::string heading_to_anchor(const std::string& heading) {
  std::string anchor;
  for (const unsigned char character : heading) {
    if (character == ' ') {
      anchor += '-';
    } else if (std::isalnum(character) != 0 || character == '-' || character == '_') {
      anchor += static_cast<char>(std::tolower(character));
    }
  }
  return anchor;
}

std::set<std::string> read_anchors(const fs::path& file) {
  const std::regex heading("#+ (.*)");
  std::set<std::string> anchors;
  std::map<std::string, int> times_seen;
  for (const std::string& line : read_prose_lines(file)) {
    std::smatch match;
    if (!std::regex_match(line, match, heading)) continue;
    const std::string anchor = heading_to_anchor(match[1]);
    // GitHub numbers the repeats of a heading from 1.
    const int repeat = times_seen[anchor]++;
    anchors.insert(repeat == 0 ? anchor : anchor + "-" + std::to_string(repeat));
  }
  return anchors;
}

// Returns the targets of a file's links and images, except for those that are full URLs.
std::vector<std::string> read_relative_links(const fs::path& file) {
  const std::regex code_span("`[^`]*`");
  const std::regex link(R"(\]\(([^)]+)\))");
  std::vector<std::string> targets;
  for (const std::string& line : read_prose_lines(file)) {
    const std::string prose = std::regex_replace(line, code_span, "code");
    for (std::sregex_iterator match(prose.begin(), prose.end(), link), end; match != end; ++match) {
      if (match->str(1).find("://") == std::string::npos) targets.push_back(match->str(1));
    }
  }
  return targets;
}

TEST(Docs, EveryRelativeLinkAndAnchorResolves) {
  int links_checked = 0;
  for (const fs::path& page : find_markdown_files()) {
    for (const std::string& link : read_relative_links(page)) {
      SCOPED_TRACE(page.string() + " links to " + link);
      const std::size_t hash_position = link.find('#');
      const std::string path = link.substr(0, hash_position);
      const fs::path target = path.empty() ? page : page.parent_path() / path;
      EXPECT_TRUE(fs::exists(target));
      if (hash_position != std::string::npos) {
        EXPECT_THAT(read_anchors(target), ::testing::Contains(link.substr(hash_position + 1)));
      }
      ++links_checked;
    }
  }
  EXPECT_GT(links_checked, 200);
}

TEST(Docs, TheReadmeLinksToEveryPageOfTheManual) {
  const std::vector<std::string> links = read_relative_links(source_path("README.md"));
  for (const fs::path& page : fs::recursive_directory_iterator(source_path("docs"))) {
    if (page.extension() != ".md") continue;
    EXPECT_THAT(links, ::testing::Contains(page.lexically_relative(source_path("")).string()));
  }
}

TEST(Docs, TheExampleScenariosAreValid) {
  const std::string pages =
      read_text(source_path("docs/scenarios.md")) + read_text(source_path("docs/workloads.md"));
  const std::string opening_fence = "```yaml\n";
  int examples_checked = 0;
  std::size_t fence_position = pages.find(opening_fence);
  while (fence_position != std::string::npos) {
    const std::size_t start = fence_position + opening_fence.size();
    const std::string example = pages.substr(start, pages.find("```", start) - start);
    EXPECT_NO_THROW(study::parse_scenario(example, "page", {.workloads_required = false})) << example;
    ++examples_checked;
    fence_position = pages.find(opening_fence, start);
  }
  EXPECT_GE(examples_checked, 3);
}

TEST(Docs, EveryMetricAndRuleIsDescribed) {
  const std::string pages =
      read_text(source_path("docs/scenarios.md")) + read_text(source_path("docs/rules.md"));
  for (const study::MetricInfo& metric : study::kMetrics)
    EXPECT_THAT(pages, HasSubstr("`" + std::string(metric.name) + "`"));
  for (const check::Rule& rule : check::kRules)
    EXPECT_THAT(pages, HasSubstr("| `" + std::string(rule.name) + "` |"));
  for (const check::Rule& rule : check::kCheckerRules)
    EXPECT_THAT(pages, HasSubstr("| `" + std::string(rule.name) + "` |"));
}

}  // namespace
}  // namespace verbatim::test
