// The frame of a test program: named cases, and a check that ends the process.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <string>

#define CHECK(condition) verbatim::test::check(static_cast<bool>(condition), #condition, __FILE__, __LINE__)

namespace verbatim::test {

// Where a case with many steps has got to.
inline std::string current_step;

inline void check(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed: %s %s\n", file, line, text, current_step.c_str());
  std::exit(1);
}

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
