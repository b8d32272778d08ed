#include "study/run/info.hpp"

#include <unistd.h>

#include <system_error>

#include "emu/supervisor/launch/installation.hpp"
#include "study/run/run.hpp"

namespace verbatim::study {

void exec_info_program() {
  const std::string program = supervisor::Installation().info_program();
  execl(program.c_str(), program.c_str(), nullptr);
  throw std::system_error(errno, std::generic_category(), "cannot run " + program);
}

int print_emulated_host_info(const Scenario& scenario) {
  const Result result = exec(scenario, {supervisor::Installation().info_program()}, {.allow_idle = true});
  return result.command_status == 0 ? kPass : kCannotRun;
}

}  // namespace verbatim::study
