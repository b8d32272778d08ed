// Holds the source to the table in docs/architecture.md.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <set>

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;
using Table = std::map<std::string, std::set<std::string>>;

// Rows of | `folder/` | its job | `what/`, `it/`, `may/use/` |, closed under "may use what those use".
Table read_table() {
  std::ifstream page(VERBATIM_SOURCE_DIR "/docs/architecture.md");
  const std::regex row(R"(^\| `([a-z/]+/)` \|[^|]+\|([^|]+)\|$)");
  const std::regex folder("`([a-z/]+/)`");
  Table table;
  for (std::string line; std::getline(page, line);) {
    std::smatch match;
    if (!std::regex_match(line, match, row)) continue;
    std::set<std::string>& allowed = table[match[1]] = {match[1]};
    for (std::sregex_iterator used(match[2].first, match[2].second, folder), end; used != end; ++used) {
      const std::set<std::string>& theirs = table.at((*used)[1]);  // an earlier row, so there is no cycle
      allowed.insert(theirs.begin(), theirs.end());
    }
  }
  return table;
}

std::string folder_of(const std::string& path) {
  return path.substr(0, path.find('/', path.starts_with("emu/") ? 4 : 0) + 1);
}

TEST(Layering, NoIncludeRunsAgainstTheTable) {
  const Table table = read_table();
  int includes = 0;
  for (const char* top : {"device", "core", "workloads", "rank", "emu", "study", "cli"}) {
    for (const fs::directory_entry& file :
         fs::recursive_directory_iterator(fs::path(VERBATIM_SOURCE_DIR) / top)) {
      const std::string name = file.path().lexically_relative(VERBATIM_SOURCE_DIR);
      std::ifstream source(file.path());
      for (std::string line; file.is_regular_file() && std::getline(source, line);) {
        if (!line.starts_with("#include \"")) continue;
        ++includes;
        EXPECT_TRUE(table.at(folder_of(name)).contains(folder_of(line.substr(10)))) << name << ": " << line;
      }
    }
  }
  EXPECT_GT(includes, 100);
}

}  // namespace
}  // namespace verbatim::test
