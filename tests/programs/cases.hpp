// A minimal framework for the programs that tests run under the emulator. A program consists of named cases,
// and its one argument selects the case to run.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <string>

// If the condition is false, prints it and exits with status 1.
#define CHECK(condition) verbatim::test::check(static_cast<bool>(condition), #condition, __FILE__, __LINE__)

namespace verbatim::test {

// A failed CHECK prints this text. A case with many steps sets it to say which step is running.
inline std::string current_step;

inline void check(bool is_true, const char* condition, const char* file, int line) {
  if (is_true) return;
  std::fprintf(stderr, "%s:%d: failed: %s %s\n", file, line, condition, current_step.c_str());
  std::exit(1);
}

// Runs the case that argv[1] names, and returns the program's exit status.
inline int run_case(int argc, char** argv, const std::map<std::string, void (*)()>& cases) try {
  CHECK(argc == 2 && cases.count(argv[1]) == 1);
  cases.at(argv[1])();
  std::printf("%s passed\n", argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace verbatim::test
