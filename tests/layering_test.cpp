// Holds the source tree to the table of folders in docs/architecture.md.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <set>

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;

const fs::path kSourceRoot = VERBATIM_SOURCE_DIR;
constexpr std::array kProductFolders{"device", "core", "workloads", "rank", "emu", "study", "cli"};

// For each layer, all the layers that it may include, directly or through others.
using AllowedLayers = std::map<std::string, std::set<std::string>>;

// Reads rows of the form | `layer/` | its job | `layer/`, `layer/` |.
AllowedLayers read_layer_table() {
  std::ifstream page(kSourceRoot / "docs/architecture.md");
  const std::regex row(R"(^\| `([a-z/]+/)` \|[^|]+\|([^|]+)\|$)");
  const std::regex layer("`([a-z/]+/)`");
  AllowedLayers table;
  for (std::string line; std::getline(page, line);) {
    std::smatch cells;
    if (!std::regex_match(line, cells, row)) continue;
    std::set<std::string> allowed{cells[1]};
    for (std::sregex_iterator used(cells[2].first, cells[2].second, layer), end; used != end; ++used) {
      const std::set<std::string>& indirect = table.at((*used)[1]);  // an earlier row, so there is no cycle
      allowed.insert(indirect.begin(), indirect.end());
    }
    table[cells[1]] = allowed;
  }
  return table;
}

// A layer is a top folder, or a folder directly in emu/.
std::string layer_of(const std::string& path) {
  const std::string_view emulator = "emu/";
  return path.substr(0, path.find('/', path.starts_with(emulator) ? emulator.size() : 0) + 1);
}

struct Include {
  std::string file;
  std::string header;
};

template <class Folders>
std::vector<Include> includes_in(const Folders& folders) {
  const std::string_view directive = "#include \"";
  std::vector<Include> includes;
  for (const char* folder : folders) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(kSourceRoot / folder)) {
      std::ifstream source(file.path());
      for (std::string line; file.is_regular_file() && std::getline(source, line);) {
        if (!line.starts_with(directive)) continue;
        const std::string rest = line.substr(directive.size());
        includes.push_back({file.path().lexically_relative(kSourceRoot), rest.substr(0, rest.find('"'))});
      }
    }
  }
  EXPECT_FALSE(includes.empty());
  return includes;
}

TEST(Layering, EveryIncludeIsAllowedByTheTable) {
  const AllowedLayers table = read_layer_table();
  for (const auto& [file, header] : includes_in(kProductFolders)) {
    ASSERT_TRUE(table.contains(layer_of(file))) << layer_of(file) << " is missing from docs/architecture.md";
    EXPECT_TRUE(table.at(layer_of(file)).contains(layer_of(header))) << file << " includes " << header;
  }
}

TEST(Layering, PublicHostHeadersAndExamplesIncludeNothingPrivate) {
  for (const auto& [file, header] : includes_in(std::array{"core", "examples"})) {
    if (file.starts_with("core/detail/") || file.starts_with("core/tools/")) continue;
    EXPECT_FALSE(header.starts_with("core/detail/")) << file << " includes " << header;
  }
}

TEST(Layering, TransportsAndWorkQueuesDoNotDependOnTheNic) {
  for (const auto& [file, header] : includes_in(std::array{"emu/nic/transport", "emu/nic/queues"}))
    EXPECT_THAT(header, ::testing::Not(::testing::AnyOf("emu/nic/nic.hpp", "emu/nic/qp/queue_pair.hpp")))
        << file;
}

TEST(Layering, NoFolderHoldsMoreThanThirtyFiles) {
  constexpr int kMaxFiles = 30;
  std::vector<const char*> folders{"tests", "examples", "bench"};
  folders.insert(folders.end(), kProductFolders.begin(), kProductFolders.end());
  std::map<fs::path, int> file_counts;
  for (const char* folder : folders) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(kSourceRoot / folder)) {
      if (file.is_regular_file()) ++file_counts[file.path().parent_path()];
    }
  }
  for (const auto& [folder, count] : file_counts)
    EXPECT_LE(count, kMaxFiles) << folder << " needs subfolders";
}

}  // namespace
}  // namespace verbatim::test
