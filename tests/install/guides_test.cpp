// Runs the commands that the manual shows. A comment above a block of them may say what it needs.
#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;

struct Block {
  std::string name;
  std::string needs;
  std::string script;
};

std::ostream& operator<<(std::ostream& stream, const Block& block) { return stream << block.script; }

std::vector<Block> blocks(bool slow) {
  std::set<fs::path> pages{source_path("README.md"), source_path("scenarios/README.md"),
                           source_path("examples/bugs/README.md")};
  for (const fs::path& page : fs::directory_iterator(source_path("docs"))) {
    if (page.extension() == ".md") pages.insert(page);
  }
  const std::regex fenced("(?:<!-- (.*) -->\n *)?```sh\n([^`]*)```");
  std::vector<Block> found;
  for (const fs::path& page : pages) {
    const std::string text = read_text(page);
    const std::string stem =
        std::regex_replace(page.lexically_relative(source_path("")).string(), std::regex("[^a-zA-Z]"), "_");
    int number = 0;
    for (std::sregex_iterator match(text.begin(), text.end(), fenced), end; match != end; ++match) {
      Block block{stem + "_" + std::to_string(++number), (*match)[1], (*match)[2]};
      if (!block.needs.starts_with("not run: ") && (block.needs.find("slow") != std::string::npos) == slow)
        found.push_back(std::move(block));
    }
  }
  return found;
}

class Guides : public CommandTest, public ::testing::WithParamInterface<Block> {};

// In a checkout made of links, whose scripts/run has nothing left to build.
TEST_P(Guides, CommandsWork) {
  const auto needs = [&](const char* what) { return GetParam().needs.find(what) != std::string::npos; };
  if (needs("CUDA")) REQUIRE_CUDA();
  if (needs("guest")) REQUIRE_IN_BUILD("guest/initrd");
  for (const char* name : {"scenarios", "examples", "bench"})
    fs::copy(source_path(name), folder_ / name, fs::copy_options::recursive);
  fs::create_directory(folder_ / "build");
  for (const char* name : {"bin", "examples"}) fs::create_symlink(build_path(name), folder_ / "build" / name);
  write("scripts/run", "#!/bin/sh\nexec verbatim \"$@\"\n");
  write("scripts/guest", "#!/bin/sh\nexec '" + source_path("scripts/guest") + "' \"$@\"\n");
  write("block.sh", std::regex_replace(GetParam().script, std::regex("(.*?) +# .*so it fails"),
                                       "status=0; $1 || status=$$?; test $$status = 1") +
                        "wait\n");
  const Outcome outcome = shell(std::string("chmod +x scripts/*\n") +
                                (needs("NICs") ? "verbatim exec -- " : "") + "bash -ex block.sh");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

const auto kName = [](const auto& test) { return test.param.name; };
INSTANTIATE_TEST_SUITE_P(Usual, Guides, ::testing::ValuesIn(blocks(false)), kName);
INSTANTIATE_TEST_SUITE_P(Long, Guides, ::testing::ValuesIn(blocks(true)), kName);

using Manual = CommandTest;

TEST_F(Manual, DescribesEveryFlag) {
  const std::string help =
      shell("for name in run check exec sweep compare info; do verbatim $name --help; done").out;
  const Outcome page =
      shell("groff -man -ww -Tascii -P-cbou -rLL=200n '" + source_path("cli/verbatim.1") + "'");
  EXPECT_EQ(page.err, "");
  const std::regex flag("\n  (--[a-z-]+)");
  int flags = 0;
  for (std::sregex_iterator match(help.begin(), help.end(), flag), end; match != end; ++match, ++flags) {
    EXPECT_THAT(page.out, HasSubstr(match->str(1)));
    EXPECT_THAT(read_text(source_path("docs/commands.md")), HasSubstr("`" + match->str(1)));
  }
  EXPECT_GT(flags, 40);
}

TEST_F(Manual, CompletionKnowsCommandsFlagsAndChoices) {
  const auto complete = [&](const std::string& words) {
    return shell(". '" + source_path("cli/completion.bash") + "'\nCOMP_WORDS=(verbatim " + words +
                 ")\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n_verbatim verbatim\necho \"${COMPREPLY[*]}\"")
        .out;
  };
  EXPECT_EQ(complete("c"), "check compare\n");
  EXPECT_EQ(complete("run s.yaml --see"), "--seed --seeds\n");
  EXPECT_EQ(complete("run --on h"), "hardware\n");
  EXPECT_EQ(complete("exec -- ls --see"), "\n");
}

}  // namespace
}  // namespace verbatim::test
