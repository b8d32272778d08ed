#include "tests/support/command.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace verbatim::test {

namespace fs = std::filesystem;

nlohmann::json Outcome::finding(const std::string& rule) const {
  for (const nlohmann::json& entry : result.at("findings")) {
    if (entry["rule"] == rule) return entry;
  }
  throw std::runtime_error("no finding of rule " + rule + " in:\n" + out + err);
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << outcome.out << outcome.err;
}

bool has_cuda() { return fs::exists(build_path("lib/verbatim/libverbatim-cudart.so")); }
std::string source_path(const std::string& relative) { return VERBATIM_SOURCE_DIR "/" + relative; }
std::string build_path(const std::string& relative) { return VERBATIM_BUILD_DIR "/" + relative; }
std::string program(const std::string& name) { return "'" + build_path("tests/programs/" + name) + "'"; }

std::string read_text(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

int line_of(const std::string& source, const std::string& text) {
  const std::string content = read_text(source_path(source));
  return 1 + static_cast<int>(std::ranges::count(content.substr(0, content.find(text)), '\n'));
}

CommandTest::CommandTest() {
  std::string name = fs::temp_directory_path() / "verbatim-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create the folder " + name);
  folder_ = name;
}

CommandTest::~CommandTest() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void CommandTest::write(const std::string& name, const std::string& text) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(folder_ / name, std::ios::binary) << text;
}

Outcome CommandTest::shell(const std::string& script) const {
  fs::remove(folder_ / "result.json");
  write("script.sh", "PATH='" + build_path("bin") + "':$PATH\n" + script + "\n");
  const int status =
      std::system(("cd '" + folder_.string() + "' && bash script.sh </dev/null >out.txt 2>err.txt").c_str());
  return {.status = WEXITSTATUS(status),
          .out = read_text(folder_ / "out.txt"),
          .err = read_text(folder_ / "err.txt"),
          .result =
              nlohmann::json::parse(read_text(folder_ / "result.json"), nullptr, /*allow_exceptions=*/false)};
}

Outcome CommandTest::run_file(const std::string& file, const std::string& flags) const {
  return shell("verbatim run '" + file + "' --json result.json " + flags);
}

Outcome CommandTest::run(const std::string& scenario, const std::string& flags) const {
  write("scenario.yaml", scenario);
  return run_file("scenario.yaml", flags);
}

Outcome CommandTest::exec(const std::string& command, const std::string& flags) const {
  return shell("verbatim exec --json result.json " + flags + " -- " + command);
}

Outcome CommandTest::run_pair(const std::string& program_name, const std::string& case_name,
                              const std::string& flags) const {
  return run(
      "fabric: {topology: {kind: star, hosts: 4}}\nworkloads: [{name: pair, ranks: [2, 3], command: [" +
          program(program_name) + ", " + case_name + "]}]\n",
      flags);
}

}  // namespace verbatim::test
