// The build is a unity build: it compiles a batch of sources as one file. cmake/Batches.cmake must put
// sources into different batches if their private names would clash.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Batches : public CommandTest {
 protected:
  // Each argument is the contents of a source's unnamed namespace.
  bool are_batched_together(const std::string& first, const std::string& second) const {
    write("first.cpp", "\nnamespace {\n\n" + first + "\n\n}  // namespace\n");
    write("second.cpp", "\nnamespace {\n\n" + second + "\n\n}  // namespace\n");
    const Outcome outcome = shell("cmake -P '" + source_path("cmake/Batches.cmake") +
                                  "' -- 8 first.cpp second.cpp | cut -d' ' -f2 | uniq | wc -l");
    EXPECT_THAT(outcome.out, ::testing::AnyOf("1\n", "2\n")) << outcome;
    return outcome.out == "1\n";
  }
};

TEST_F(Batches, SourcesWithDifferentPrivateNamesShareABatch) {
  EXPECT_TRUE(are_batched_together("int first() { return 1; }", "int second() { return 2; }"));
}

TEST_F(Batches, SourcesThatDefineTheSamePrivateNameAreKeptApart) {
  for (const std::string definition :
       {"int size() { return 1; }", "constexpr int kSize = 1;", "struct Size {};", "class Size final {};",
        "enum class Size : int { kSmall };", "enum { kSmall };", "using Size = int;", "int counter = 0;",
        "std::array<int, 2> sizes{};", "template <class T>\nT size() {\n  return {};\n}",
        "[[noreturn]] void fail() { throw 1; }", "namespace fs = std::filesystem;\nstruct Size {};"})
    EXPECT_FALSE(are_batched_together(definition, definition)) << definition;
}

// If both were compiled as one file, the second source's call would silently pick the first source's
// overload.
TEST_F(Batches, APrivateNameCannotCaptureAnotherSourcesCall) {
  EXPECT_FALSE(
      are_batched_together("int round(int value) { return value; }", "int one() { return round(1); }"));
}

}  // namespace
}  // namespace verbatim::test
