// Runs the shell commands that the manual shows. Each `sh` block of a guide is a test of its own. The blocks
// of a tutorial build on each other, so they run in order as one test.
//
// An HTML comment on the line above a block is the block's annotation:
//   not run: REASON   The block is skipped.
//   file: NAME        The block is not run. It is a file that a tutorial tells its reader to save.
//   slow              The block runs only with the long tests.
//   needs CUDA        The test is skipped in a build without CUDA.
//   needs the guest   The test is skipped if the QEMU guest has not been prepared.
//   needs NICs        The block runs inside `verbatim exec`, whose NICs take the place of real ones.
// A command whose comment ends in "so it fails" must exit with status 1. Every other command must succeed.
#include <map>
#include <regex>
#include <set>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;

struct CodeBlock {
  std::string annotation;
  std::string language;
  std::string text;

  bool is_file() const { return annotation.starts_with("file: "); }
  std::string file_name() const { return annotation.substr(annotation.find(' ') + 1); }
  bool is_runnable() const { return language == "sh" && !is_file() && !annotation.starts_with("not run: "); }
};

// The commands that one test runs, and what they need.
struct ManualExample {
  std::string test_name;
  std::string annotations{};
  std::string script{};
  std::map<std::string, std::string> files{};  // the text of each file, by its name
  std::vector<std::string> shown_findings{};   // such as "error [hang]"

  bool is_annotated(const std::string& phrase) const { return annotations.find(phrase) != std::string::npos; }
};

std::ostream& operator<<(std::ostream& stream, const ManualExample& example) {
  return stream << example.script;
}

std::vector<CodeBlock> read_code_blocks(const fs::path& page) {
  const std::string text = read_text(page);
  const std::regex fenced_block("(?:<!-- (.*) -->\n *)?```([a-z]*)\n([^`]*)```");
  std::vector<CodeBlock> blocks;
  for (std::sregex_iterator match(text.begin(), text.end(), fenced_block), end; match != end; ++match)
    blocks.push_back({.annotation = match->str(1), .language = match->str(2), .text = match->str(3)});
  return blocks;
}

std::set<fs::path> pages_in_folder(const std::string& folder) {
  std::set<fs::path> pages;
  for (const fs::path& file : fs::directory_iterator(source_path(folder))) {
    if (file.extension() == ".md") pages.insert(file);
  }
  return pages;
}

// For example, docs/gpu.md gives "docs_gpu_md".
std::string test_name_for_page(const fs::path& page) {
  return std::regex_replace(page.lexically_relative(source_path("")).string(), std::regex("[^a-zA-Z]"), "_");
}

enum class ExampleSpeed : std::uint8_t { kUsual, kSlow };

std::vector<ManualExample> find_guide_examples(ExampleSpeed speed) {
  std::set<fs::path> pages = pages_in_folder("docs");
  for (const char* readme : {"README.md", "scenarios/README.md", "examples/bugs/README.md"})
    pages.insert(source_path(readme));

  std::vector<ManualExample> examples;
  for (const fs::path& page : pages) {
    int block_number = 0;
    for (const CodeBlock& block : read_code_blocks(page)) {
      if (block.language == "sh") ++block_number;
      if (!block.is_runnable()) continue;
      const ManualExample example{.test_name = test_name_for_page(page) + "_" + std::to_string(block_number),
                                  .annotations = block.annotation,
                                  .script = block.text};
      if (example.is_annotated("slow") == (speed == ExampleSpeed::kSlow)) examples.push_back(example);
    }
  }
  return examples;
}

ManualExample read_tutorial(const fs::path& page) {
  const std::regex finding_start(R"((error|warning) \[[a-z-]+\])");
  ManualExample tutorial{.test_name = test_name_for_page(page)};
  for (const CodeBlock& block : read_code_blocks(page)) {
    std::smatch finding;
    if (block.is_file()) {
      tutorial.files[block.file_name()] = block.text;
    } else if (block.is_runnable()) {
      tutorial.annotations += block.annotation + "\n";
      tutorial.script += block.text;
    } else if (std::regex_search(block.text, finding, finding_start)) {
      tutorial.shown_findings.push_back(finding.str());
    }
  }
  return tutorial;
}

std::vector<ManualExample> find_tutorials() {
  std::vector<ManualExample> tutorials;
  for (const fs::path& page : pages_in_folder("docs/tutorials")) tutorials.push_back(read_tutorial(page));
  return tutorials;
}

// Rewrites each command that the manual says will fail, so that it succeeds exactly when it exits with 1.
std::string require_announced_failures(const std::string& script) {
  const std::regex failing_command("(.*?) +# .*so it fails");
  return std::regex_replace(script, failing_command, "status=0; $1 || status=$$?; test $$status = 1");
}

class Guides : public CommandTest, public ::testing::WithParamInterface<ManualExample> {
 protected:
  // Makes the test's folder look like a checkout that has been built. Its scripts/run builds nothing.
  void imitate_checkout() const {
    for (const char* name : {"scenarios", "examples", "bench"})
      fs::copy(source_path(name), folder_ / name, fs::copy_options::recursive);
    for (const char* name : {"core", "device"}) fs::create_symlink(source_path(name), folder_ / name);
    fs::create_directory(folder_ / "build");
    for (const char* name : {"bin", "core", "examples"})
      fs::create_symlink(build_path(name), folder_ / "build" / name);
    write_script("scripts/run", "exec verbatim \"$@\"");
    write_script("scripts/guest", "exec '" + source_path("scripts/guest") + "' \"$@\"");
  }

 private:
  void write_script(const std::string& name, const std::string& command) const {
    write(name, "#!/bin/sh\n" + command + "\n");
    fs::permissions(folder_ / name, fs::perms::owner_exec, fs::perm_options::add);
  }
};

TEST_P(Guides, CommandsWork) {
  const ManualExample& example = GetParam();
  ASSERT_NE(example.script, "");
  std::string command = "bash -ex example.sh";
  if (example.is_annotated("NICs")) command = "verbatim exec -- " + command;
  if (example.is_annotated("guest")) REQUIRE_IN_BUILD("guest/initrd");
  if (example.is_annotated("CUDA")) {
    REQUIRE_CUDA();
    command = "PATH=$(dirname '" VERBATIM_NVCC "'):$PATH " + command;
  }
  imitate_checkout();
  for (const auto& [name, text] : example.files) write(name, text);
  write("example.sh", require_announced_failures(example.script) + "wait\n");

  const Outcome outcome = shell(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (const std::string& finding : example.shown_findings)
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr(finding));
}

std::string name_of_example(const ::testing::TestParamInfo<ManualExample>& test) {
  return test.param.test_name;
}

INSTANTIATE_TEST_SUITE_P(Usual, Guides, ::testing::ValuesIn(find_guide_examples(ExampleSpeed::kUsual)),
                         name_of_example);
INSTANTIATE_TEST_SUITE_P(Long, Guides, ::testing::ValuesIn(find_guide_examples(ExampleSpeed::kSlow)),
                         name_of_example);
INSTANTIATE_TEST_SUITE_P(Tutorial, Guides, ::testing::ValuesIn(find_tutorials()), name_of_example);

using Manual = CommandTest;

TEST_F(Manual, DescribesEveryFlag) {
  const std::string help =
      shell("for name in run check exec sweep compare info; do verbatim $name --help; done").out;
  const Outcome man_page =
      shell("groff -man -ww -Tascii -P-cbou -rLL=200n '" + source_path("cli/verbatim.1") + "'");
  EXPECT_EQ(man_page.err, "");
  const std::string commands_page = read_text(source_path("docs/commands.md"));

  const std::regex flag_in_help("\n  (--[a-z-]+)");
  int flags_checked = 0;
  for (std::sregex_iterator match(help.begin(), help.end(), flag_in_help), end; match != end; ++match) {
    const std::string flag = match->str(1);
    EXPECT_THAT(man_page.out, HasSubstr(flag));
    EXPECT_THAT(commands_page, HasSubstr("`" + flag));
    ++flags_checked;
  }
  EXPECT_GT(flags_checked, 40);
}

TEST_F(Manual, BashCompletionOffersCommandsFlagsAndChoices) {
  // Returns what bash offers for the last of the words that follow `verbatim`.
  const auto complete = [&](const std::string& words) {
    std::string script = ". '" + source_path("cli/completion.bash") + "'\n";
    script += "COMP_WORDS=(verbatim " + words + ")\n";
    script += "COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n";
    script += "_verbatim verbatim\n";
    script += "echo \"${COMPREPLY[*]}\"";
    return shell(script).out;
  };
  EXPECT_EQ(complete("c"), "check compare\n");
  EXPECT_EQ(complete("run s.yaml --see"), "--seed --seeds\n");
  EXPECT_EQ(complete("run --on h"), "hardware\n");
  EXPECT_EQ(complete("exec -- ls --see"), "\n");
}

}  // namespace
}  // namespace verbatim::test
