// Tests YAML input that could make the parser loop forever or exhaust memory.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "study/input/document/document.hpp"

namespace verbatim::study {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Yaml, AStrayCommaIsRefused) {
  for (const char* text : {"\n,", "\n{a: 1},", "[a]\n,", "a: 1\n--- ,", "\n\"a\" ,"}) {
    EXPECT_THAT([&] { parse_yaml(text, "s.yaml"); },
                ThrowsMessage<InputError>(HasSubstr("s.yaml:2: this is not valid YAML")))
        << text;
  }
}

TEST(Yaml, EmptyDocumentsAfterTheScenarioAreIgnored) {
  EXPECT_EQ(parse_yaml("---\na: 1\n...\n---\n---\n", "s.yaml").children.size(), 1U);
}

TEST(Yaml, AliasesCannotMultiplyALongText) {
  const std::string word(100'000, 'x');
  for (const std::string& anchored : {word, "{? " + word + " : 1}"}) {
    std::string text = "[&a " + anchored;
    for (int copy = 0; copy < 1000; ++copy) text += ", *a";
    EXPECT_THAT([&] { parse_yaml(text + "]", "s.yaml"); },
                ThrowsMessage<InputError>(HasSubstr("aliases expand too far")));
    EXPECT_EQ(parse_yaml("[&a " + anchored + ", *a, *a]", "s.yaml").children.size(), 3U);
  }
}

}  // namespace
}  // namespace verbatim::study
