#include "cli/seeds.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>
#include <system_error>

#include "cli/outputs.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::cli {
namespace {

using study::print;

// So that one slow seed does not let the finished ones behind it use up all descriptors.
constexpr std::size_t kMaxWaiting = 128;

struct Child {
  pid_t pid = 0;
  Descriptor printed = study::temporary_file();
  std::vector<std::pair<std::string, Descriptor>> shared_outputs;  // where each goes if this seed's is kept
  std::optional<int> status;
};

bool is_shared(const std::string& path) { return path_for_seed(path, 0) == path; }

// The guard sees the outputs of all seeds, since those of two might have one name.
Arguments arguments_of(const Search& plan, std::uint64_t seed, Child& child, study::OutputGuard& guard) {
  Arguments own = plan.arguments;
  own.seeds.reset();
  own.seed = std::to_string(seed);
  for (const auto& [member, flag] : kOutputFlags) {
    std::string& path = own.*member;
    if (path.empty()) continue;
    if (!is_shared(path) || seed == plan.first) guard.add_output(path_for_seed(path, seed), flag);
    if (!is_shared(path)) continue;
    const Descriptor& file = child.shared_outputs.emplace_back(path, study::temporary_file()).second;
    const std::string temporary = fmt::format("/proc/self/fd/{}", file.get());
    own.final_paths[temporary] = std::exchange(path, temporary);
  }
  return own;
}

void start(Child& child, const std::function<int()>& run) {
  child.pid = checked(fork(), "start a seed");
  if (child.pid != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(child.printed.get(), stream);
  _exit(run());
}

void await_any(std::map<std::uint64_t, Child>& children) {
  int status = 0;
  const pid_t pid = wait(&status);
  if (pid < 0 && errno != EINTR)
    throw std::system_error(errno, std::generic_category(), "cannot wait for a seed");
  for (auto& [seed, child] : children) {
    if (child.pid == pid && !child.status)
      child.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
}

void copy_out(const Descriptor& source, const std::string& path) {
  study::OutputFile file(path);
  file.write_from(source.get());
  file.commit();
}

void keep_outputs(const Child& child) {
  for (const auto& [path, file] : child.shared_outputs) {
    if (lseek(file.get(), 0, SEEK_END) > 0)
      copy_out(file, path);  // a run that could not start has written none
  }
}

}  // namespace

std::pair<std::uint64_t, std::uint64_t> parse_seeds(const std::string& text) {
  const std::size_t dots = text.find("..");
  if (dots == std::string::npos)
    throw study::ValueError(fmt::format("'{}' is not a range. Write it as in 1..20", text));
  const std::uint64_t first = study::parse_integer(text.substr(0, dots), 0, UINT64_MAX - 1);
  return {first, study::parse_integer(text.substr(dots + 2), first, UINT64_MAX - 1)};
}

int search(const Search& plan, const std::function<int(const Arguments&)>& run,
           const std::function<std::string(std::uint64_t)>& replay) {
  const bool keep_going = plan.arguments.keep_going;
  study::OutputGuard guard = plan.guard;
  std::map<std::uint64_t, Child> children;
  const auto count = [&](auto test) {
    return static_cast<std::uint64_t>(
        std::ranges::count_if(children, [&](const auto& entry) { return test(entry.second); }));
  };
  std::optional<std::pair<std::uint64_t, int>> first_failure;
  std::uint64_t failures = 0;
  std::uint64_t seed = plan.first;
  for (std::uint64_t next = plan.first; seed <= plan.last && (keep_going || !first_failure);) {
    while (next <= plan.last && children.size() < kMaxWaiting &&
           count([](const Child& child) { return !child.status; }) < plan.jobs &&
           (keep_going || count([](const Child& child) { return child.status.value_or(0) != 0; }) == 0)) {
      const Arguments own = arguments_of(plan, next, children[next], guard);
      start(children[next], [&] { return run(own); });
      ++next;
    }
    const Child& child = children.at(seed);
    if (!child.status) {
      await_any(children);
      continue;
    }
    const int status = *child.status;
    if (!first_failure && (status != 0 || seed == plan.last)) keep_outputs(child);
    print(fmt::format("seed {}: {}\n", seed, status == 0 ? "pass" : "fail"));
    if (status != 0 && !first_failure) copy_out(child.printed, "/proc/self/fd/1");
    if (status != 0 && !first_failure) first_failure = {seed, status};
    failures += static_cast<std::uint64_t>(status != 0);
    children.erase(seed++);
  }
  for (const auto& [later, child] : children) {
    if (!child.status && kill(child.pid, SIGTERM) == 0) waitpid(child.pid, nullptr, 0);
  }
  if (!first_failure) {
    print(fmt::format("all {} seeds pass\n", seed - plan.first));
    return 0;
  }
  print(fmt::format("{} of {} seeds fail. To replay the first:\n{}\n", failures, seed - plan.first,
                    replay(first_failure->first)));
  return first_failure->second;
}

}  // namespace verbatim::cli
