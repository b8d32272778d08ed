// Checks that scenarios/schema.json has the same keys and choices as the scenario reader. The tests learn
// what the reader accepts by giving it an unknown word, because its error message then lists the valid words.
#include <set>
#include <sstream>

#include "study/scenario.hpp"
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

using Json = nlohmann::json;
using Names = std::set<std::string>;

const std::string kUnknownWord = "zzzzzzzz";

// The reader looks at some keys only for one kind of fabric or workload. For every key of the schema, at
// least one of these scenarios makes the reader look at it.
const std::vector<std::string> kBaseScenarios{
    R"({fabric: {topology: {kind: star, hosts: 4}}, workloads: [{size: 1, flows: [{src: 0, dst: 1}]}],
        overrides: [{mtu: 1024, hosts: [0]}], faults: [{host_down: host0}]})",
    R"({fabric: {kind: infiniband}, nic: {congestion_control: ibcc},
        workloads: [{pattern: all_reduce, size: 8, inside_hosts: nic}]})",
    R"({fabric: {kind: voq}, workloads: [{pattern: dispatch}]})",
    R"({fabric: {topology: {links: [{link: [host0..1, switch0]}]}},
        faults: [{static_route: {switch: switch0, to: host0, via: host0}}]})",
};

// Applies a setting, KEY=VALUE, that contains kUnknownWord. Returns the words that the reader suggests
// instead.
Names words_suggested_for(const std::string& setting) {
  for (const std::string& scenario : kBaseScenarios) {
    try {
      study::parse_scenario(scenario, "s.yaml", {.settings = {setting}, .workloads_required = false});
    } catch (const study::InputError& error) {
      const std::string message = error.what();
      if (message.find("'" + kUnknownWord + "'. Use one of: ") == std::string::npos) continue;
      std::istringstream words(message.substr(message.rfind(": ") + 2));
      Names names;
      for (std::string word; std::getline(words >> std::ws, word, ',');) names.insert(word);
      return names;
    }
  }
  return {};
}

// Compares the part of the schema at a dotted path, and everything beneath it, with the reader. Returns the
// number of lists of keys or choices that it compared.
int compare_with_reader(const Json& schema, const std::string& path) {
  int lists_compared = 0;
  const std::string prefix = path.empty() ? "" : path + ".";
  if (schema.contains("enum")) {
    EXPECT_EQ(words_suggested_for(path + "=" + kUnknownWord), schema["enum"].get<Names>()) << path;
    ++lists_compared;
  }
  // The short form `routing: ecmp` must have the same choices as the long form `routing: {kind: ecmp}`.
  if (schema.contains("then")) {
    EXPECT_EQ(schema["then"]["enum"], schema["properties"]["kind"]["enum"]) << path;
  }
  if (schema.contains("items")) lists_compared += compare_with_reader(schema["items"], prefix + "0");
  if (!schema.contains("properties")) return lists_compared;

  Names schema_keys;
  for (const auto& [key, key_schema] : schema["properties"].items()) {
    schema_keys.insert(key);
    lists_compared += compare_with_reader(key_schema, prefix + key);
  }
  // `flows` may be a list or a map. The base scenario has a list there, so the setting must replace it.
  const bool may_be_list = schema.contains("items");
  const std::string unknown_key_setting =
      may_be_list ? path + "={file: f, " + kUnknownWord + ": 1}" : prefix + kUnknownWord + "=1";
  EXPECT_EQ(words_suggested_for(unknown_key_setting), schema_keys) << path;
  return lists_compared + 1;
}

using Schema = CommandTest;

TEST_F(Schema, HasTheKeysAndChoicesOfTheReader) {
  const Json schema = Json::parse(read_text(source_path("scenarios/schema.json")));
  EXPECT_GT(compare_with_reader(schema, ""), 40);
}

// The gallery is the example scenarios in scenarios/. The test also validates the output of `verbatim check`.
// That output has every default filled in, so it reveals a section that is missing from the schema.
TEST_F(Schema, AcceptsTheGalleryAndRefusesMistakes) {
  REQUIRE_PROGRAM("/usr/lib/python3/dist-packages/jsonschema");
  write("validate.py", R"(import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
for name in sys.argv[2:]:
    jsonschema.Draft202012Validator(schema).validate(yaml.safe_load(open(name)))
)");
  const std::string validate = "/usr/bin/python3 validate.py " + source_path("scenarios/schema.json");

  const Outcome gallery = shell("set -e; gallery=" + source_path("scenarios") + R"(
for file in $gallery/*.yaml; do verbatim check $file >$(basename $file); done
verbatim check $gallery/fabrics.yaml --set fabric.kind=infiniband --set nic.congestion_control=ibcc \
  --set fabric.routing=adaptive --set fabric.reduction=true >with-infiniband.yaml
verbatim check $gallery/pause-storm.yaml --set variant=watchdog >with-watchdog.yaml
)" + validate + " *.yaml $gallery/*.yaml $gallery/../examples/*.yaml $gallery/../examples/bugs/*.yaml");
  EXPECT_EQ(gallery.status, 0) << gallery.err;

  for (const char* mistake : {"seed: 1", "fabric: {routing: ecmq}", "fabric: {link: {rate: 400}}",
                              "fabric: {}\nworkloads: [{sise: 1}]"}) {
    write("wrong.yaml", mistake);
    EXPECT_THAT(shell(validate + " wrong.yaml").err, HasSubstr("ValidationError")) << mistake;
    EXPECT_EQ(shell("verbatim check wrong.yaml").status, 2) << mistake;
  }
}

}  // namespace
}  // namespace verbatim::test
