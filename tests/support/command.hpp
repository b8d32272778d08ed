// Runs the built `verbatim` as a user would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

// Without CUDA the test says that it skipped, unless CI insists.
#define REQUIRE_CUDA()                                                                    \
  if (!verbatim::test::has_cuda()) {                                                      \
    ASSERT_EQ(std::getenv("VERBATIM_REQUIRE_CUDA"), nullptr) << "this build has no CUDA"; \
    GTEST_SKIP() << "this build has no CUDA";                                             \
  }

namespace verbatim::test {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Outcome {
  int status;  // as a shell reports it
  std::string out;
  std::string err;
  nlohmann::json result;  // of `run` and `exec`, if they wrote one

  double metric(const std::string& name) const { return result.at("metrics").at(name).get<double>(); }
  // The first of that rule.
  nlohmann::json finding(const std::string& rule) const;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

bool has_cuda();
std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);
std::string program(const std::string& name);
std::string read_text(const std::filesystem::path& file);
// The number of the first line of a source file that holds `text`.
int line_of(const std::string& source, const std::string& text);

// Each test has a folder of its own, in which commands run, with `verbatim` on PATH.
class CommandTest : public ::testing::Test {
 protected:
  CommandTest();
  ~CommandTest() override;

  void write(const std::string& name, const std::string& text) const;
  Outcome shell(const std::string& script) const;
  Outcome run_file(const std::string& file, const std::string& flags = "") const;
  Outcome run(const std::string& scenario, const std::string& flags = "") const;
  Outcome exec(const std::string& command, const std::string& flags = "") const;
  // One case of a test program, as two ranks.
  Outcome run_pair(const std::string& name, const std::string& which, const std::string& flags = "") const;

  std::filesystem::path folder_;
};

}  // namespace verbatim::test
