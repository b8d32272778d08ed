// Holds scenarios/schema.json to the reader, which lists what it knows when it meets something else.
#include <set>
#include <sstream>

#include "study/scenario.hpp"
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

using Json = nlohmann::json;
using Names = std::set<std::string>;

// Between them they reach every key.
const std::vector<std::string> kContexts{
    "{fabric: {topology: {kind: star, hosts: 4}}, workloads: [{size: 1, flows: [{src: 0, dst: 1}]}], "
    "overrides: [{mtu: 1024, hosts: "
    "[0]}], faults: [{host_down: host0}]}",
    "{fabric: {kind: infiniband}, nic: {congestion_control: ibcc}, workloads: [{pattern: all_reduce, size: "
    "8, inside_hosts: nic}]}",
    "{fabric: {kind: voq}, workloads: [{pattern: dispatch}]}",
    "{fabric: {topology: {links: [{link: [host0..1, switch0]}]}}, faults: [{static_route: {switch: switch0, "
    "to: host0, via: host0}}]}",
};

// What the reader offers in place of the value at a dotted path.
Names offered(const std::string& path, const std::string& value) {
  const std::string setting = path + "=" + value;
  for (const std::string& context : kContexts) {
    try {
      study::parse_scenario(context, "s.yaml", {.settings = {setting}, .workloads_required = false});
    } catch (const study::InputError& error) {
      const std::string message = error.what();
      if (message.find("'zzzzzzzz'. Use one of: ") == std::string::npos) continue;
      std::istringstream words(message.substr(message.rfind(": ") + 2));
      Names names;
      for (std::string word; std::getline(words >> std::ws, word, ',');) names.insert(word);
      return names;
    }
  }
  return {};
}

int compare(const Json& schema, const std::string& path) {
  int compared = 0;
  const std::string prefix = path.empty() ? "" : path + ".";
  if (schema.contains("enum")) {
    EXPECT_EQ(offered(path, "zzzzzzzz"), schema["enum"].get<Names>()) << path;
    ++compared;
  }
  if (schema.contains("then")) {
    EXPECT_EQ(schema["then"]["enum"], schema["properties"]["kind"]["enum"]) << path;
  }
  if (schema.contains("items")) compared += compare(schema["items"], prefix + "0");
  if (!schema.contains("properties")) return compared;
  Names keys;
  for (const auto& [key, inner] : schema["properties"].items()) {
    keys.insert(key);
    compared += compare(inner, prefix + key);
  }
  EXPECT_EQ(
      schema.contains("items") ? offered(path, "{file: f, zzzzzzzz: 1}") : offered(prefix + "zzzzzzzz", "1"),
      keys)
      << path;
  return compared + 1;
}

using Schema = CommandTest;

TEST_F(Schema, HasTheKeysAndChoicesOfTheReader) {
  EXPECT_GT(compare(Json::parse(read_text(source_path("scenarios/schema.json"))), ""), 40);
}

// With every default filled in, so a map that the schema lacks is met too.
TEST_F(Schema, AcceptsTheGalleryAndRefusesMistakes) {
  REQUIRE_PROGRAM("/usr/lib/python3/dist-packages/jsonschema");
  const std::string check =
      "valid() { /usr/bin/python3 -c 'import json, sys, jsonschema, yaml\n"
      "schema = json.load(open(sys.argv[1]))\n"
      "for name in sys.argv[2:]: "
      "jsonschema.Draft202012Validator(schema).validate(yaml.safe_load(open(name)))' " +
      source_path("scenarios/schema.json") + " \"$@\"; }\n";
  const Outcome gallery = shell(
      check + "set -e; studies=" + source_path("scenarios") +
      "; for file in $studies/*.yaml; do verbatim check $file >$(basename $file); done\n"
      "verbatim check $studies/fabrics.yaml --set fabric.kind=infiniband --set nic.congestion_control=ibcc "
      "--set fabric.routing=adaptive --set fabric.reduction=true >more.yaml\n"
      "verbatim check $studies/pause-storm.yaml --set variant=watchdog >most.yaml\n"
      "valid *.yaml $studies/*.yaml $studies/../examples/*.yaml $studies/../examples/bugs/*.yaml");
  EXPECT_EQ(gallery.status, 0) << gallery.err;
  for (const char* wrong : {"seed: 1", "fabric: {routing: ecmq}", "fabric: {link: {rate: 400}}",
                            "fabric: {}\nworkloads: [{sise: 1}]"}) {
    write("wrong.yaml", wrong);
    EXPECT_THAT(shell(check + "valid wrong.yaml").err, HasSubstr("ValidationError")) << wrong;
    EXPECT_EQ(shell("verbatim check wrong.yaml").status, 2) << wrong;
  }
}

}  // namespace
}  // namespace verbatim::test
