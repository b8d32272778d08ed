#include "cli/repeat_command.hpp"

#include <fmt/format.h>

#include "study/input/document/secrets.hpp"

namespace verbatim::cli {
namespace {

// Appends nothing if there is no value.
void append_flag(std::string& command, std::string_view flag, const std::optional<std::string>& value) {
  if (value) command += fmt::format(" {} {}", flag, shell_quote(*value));
}

void append_settings(std::string& command, const Arguments& arguments) {
  for (const std::string& setting : arguments.settings)
    append_flag(command, "--set", study::setting_without_secrets(setting));
}

}  // namespace

std::string shell_quote(const std::string& word) {
  constexpr std::string_view kSafeCharacters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@";
  if (!word.empty() && word.find_first_not_of(kSafeCharacters) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char character : word) {
    if (character == '\'') {
      quoted += R"('\'')";
    } else {
      quoted += character;
    }
  }
  return quoted + "'";
}

std::string command_to_repeat_run(const std::string& program_name, const Arguments& arguments,
                                  std::uint64_t seed) {
  const Arguments defaults;
  std::string command = shell_quote(program_name);
  if (arguments.subcommand == Subcommand::kRun) {
    command += " run " + shell_quote(arguments.scenario_path);
  } else if (arguments.scenario_path.empty()) {
    command += " exec --hosts " + shell_quote(arguments.host_count);
  } else {
    command += " exec --scenario " + shell_quote(arguments.scenario_path);
  }
  append_settings(command, arguments);
  for (const std::string& folder : arguments.ptx_folders) append_flag(command, "--ptx", folder);
  append_flag(command, "--seed", std::to_string(seed));
  append_flag(command, "--timeout", arguments.timeout);
  if (arguments.gpu != defaults.gpu) append_flag(command, "--gpu", arguments.gpu);
  if (arguments.target != defaults.target) append_flag(command, "--on", arguments.target);
  append_flag(command, "--hosts", arguments.host_names);
  append_flag(command, "--launcher", arguments.launcher);
  if (arguments.allow_idle) command += " --allow-idle";
  if (arguments.subcommand != Subcommand::kExec) return command;

  if (arguments.clock != defaults.clock) append_flag(command, "--clock", arguments.clock);
  command += " --";
  for (const std::string& word : arguments.user_command) command += " " + shell_quote(word);
  return command;
}

std::string command_to_repeat_sweep(const std::string& program_name, const Arguments& arguments,
                                    const std::vector<study::Axis>& axes) {
  const Arguments defaults;
  std::string command =
      fmt::format("{} sweep {}", shell_quote(program_name), shell_quote(arguments.scenario_path));
  append_settings(command, arguments);
  for (const study::Axis& axis : axes) {
    std::vector<std::string> labels(axis.values.size());
    for (std::size_t index = 0; index < labels.size(); ++index) labels[index] = axis.label(index);
    append_flag(command, "--vary", fmt::format("{}={}", axis.key, fmt::join(labels, ",")));
  }
  for (const std::string& folder : arguments.ptx_folders) append_flag(command, "--ptx", folder);
  append_flag(command, "--seed", arguments.seed);
  append_flag(command, "--seeds", arguments.seeds);
  append_flag(command, "--timeout", arguments.timeout);
  if (arguments.allow_idle) command += " --allow-idle";
  if (arguments.rank_by != defaults.rank_by) append_flag(command, "--rank-by", arguments.rank_by);
  append_flag(command, "--out", arguments.out_folder);
  return command;
}

}  // namespace verbatim::cli
