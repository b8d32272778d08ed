// The fixture for tests that run the built `verbatim` command, as a user would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

// Skips the test in a build without CUDA. If VERBATIM_REQUIRE_CUDA is set, as in CI, the test fails instead.
#define REQUIRE_CUDA()                                                                    \
  if (!verbatim::test::has_cuda()) {                                                      \
    ASSERT_EQ(std::getenv("VERBATIM_REQUIRE_CUDA"), nullptr) << "this build has no CUDA"; \
    GTEST_SKIP() << "this build has no CUDA";                                             \
  }

namespace verbatim::test {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// What a finished command produced.
struct Outcome {
  int status;             // the exit status
  std::string out;        // the standard output
  std::string err;        // the standard error
  nlohmann::json result;  // the file that `--json result.json` wrote, if any

  double metric(const std::string& name) const { return result.at("metrics").at(name).get<double>(); }
  // Returns the first finding (a report of one problem) of the rule, such as "hang". Throws if there is none.
  nlohmann::json finding(const std::string& rule) const;
};
// Prints the command's standard output and standard error.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

bool has_cuda();
std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);
// Returns the path of a program from tests/programs, quoted for the shell.
std::string program(const std::string& name);
std::string read_text(const std::filesystem::path& file);
// Returns the number of the first line that contains `text`. `source` is relative to the source tree.
int find_line_number(const std::string& source, const std::string& text);

// Gives each test a temporary folder. Commands run in that folder, with `verbatim` on PATH.
class CommandTest : public ::testing::Test {
 protected:
  CommandTest();
  ~CommandTest() override;

  // Creates a file in the test's folder.
  void write(const std::string& name, const std::string& text) const;
  // Runs a bash script.
  Outcome shell(const std::string& script) const;
  // These two call `verbatim run`, with the path of a scenario or with its YAML text.
  Outcome run_file(const std::string& file, const std::string& flags = "") const;
  Outcome run(const std::string& scenario, const std::string& flags = "") const;
  // Calls `verbatim exec`.
  Outcome exec(const std::string& command, const std::string& flags = "") const;
  // Runs one case of a program from tests/programs as two processes, on ranks 2 and 3 of a star of four
  // hosts.
  Outcome run_on_two_ranks(const std::string& program_name, const std::string& case_name,
                           const std::string& flags = "") const;

  std::filesystem::path folder_;
};

}  // namespace verbatim::test
