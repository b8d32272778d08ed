#include "cli/seeds.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <system_error>

#include "study/input/quantity.hpp"

namespace verbatim::cli {
namespace {

// So that one slow seed does not let the finished ones behind it use up all descriptors.
constexpr std::size_t kMostWaiting = 256;

struct Child {
  pid_t pid = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> output{std::tmpfile(), &std::fclose};
  std::optional<int> status;
};

void start(Child& child, const std::function<int()>& run) {
  std::fflush(nullptr);
  child.pid = child.output ? fork() : -1;
  if (child.pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a seed");
  if (child.pid != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(fileno(child.output.get()), stream);
  const int status = run();
  std::fflush(nullptr);
  _exit(status);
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

void show(const Child& child) {
  if (std::fseek(child.output.get(), 0, SEEK_SET) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot read a seed's output");
  for (int letter = 0; (letter = std::fgetc(child.output.get())) != EOF;) std::putchar(letter);
}

void dispose(const Search& plan, std::uint64_t seed, bool keep) {
  std::error_code ignored;  // a run that could not start has written none
  for (const std::string& path : plan.shared_outputs) {
    keep ? std::filesystem::rename(output_of(path, seed), path, ignored)
         : static_cast<void>(std::filesystem::remove(output_of(path, seed), ignored));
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

std::string output_of(const std::string& path, std::uint64_t seed) {
  return fmt::format("{}.seed{}", path, seed);
}

int search(const Search& plan, const std::function<int(std::uint64_t)>& run,
           const std::function<std::string(std::uint64_t)>& replay) {
  std::map<std::uint64_t, Child> children;
  const auto count = [&](auto test) {
    return static_cast<std::uint64_t>(
        std::ranges::count_if(children, [&](const auto& entry) { return test(entry.second); }));
  };
  std::optional<std::pair<std::uint64_t, int>> first_failure;
  std::uint64_t failures = 0;
  std::uint64_t seed = plan.first;
  for (std::uint64_t next = plan.first; seed <= plan.last && (plan.keep_going || !first_failure);) {
    while (
        next <= plan.last && children.size() < kMostWaiting &&
        count([](const Child& child) { return !child.status; }) < plan.jobs &&
        (plan.keep_going || count([](const Child& child) { return child.status.value_or(0) != 0; }) == 0)) {
      start(children[next], [&] { return run(next); });
      ++next;
    }
    const Child& child = children.at(seed);
    if (!child.status) {
      await_any(children);
      continue;
    }
    const int status = *child.status;
    fmt::print("seed {}: {}\n", seed, status == 0 ? "pass" : "fail");
    dispose(plan, seed, !first_failure && (status != 0 || seed == plan.last));
    if (status != 0 && !first_failure) show(child);
    if (status != 0 && !first_failure) first_failure = {seed, status};
    failures += static_cast<std::uint64_t>(status != 0);
    children.erase(seed++);
  }
  for (const auto& [later, child] : children) {
    if (!child.status && kill(child.pid, SIGTERM) == 0) waitpid(child.pid, nullptr, 0);
    dispose(plan, later, false);
  }
  if (!first_failure) {
    fmt::print("all {} seeds pass\n", seed - plan.first);
    return 0;
  }
  fmt::print("{} of {} seeds fail. To replay the first:\n{}\n", failures, seed - plan.first,
             replay(first_failure->first));
  return first_failure->second;
}

}  // namespace verbatim::cli
