#include "study/hardware/launch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "emu/protocol/protocol.hpp"
#include "emu/supervisor/launch/installation.hpp"
#include "emu/supervisor/launch/private_directory.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {
namespace {

using supervisor::Command;
using Clock = supervisor::Limits::Clock;
using Words = std::vector<std::string>;

// For the ranks to report once they have been asked to, or to end after one has failed.
constexpr auto kGrace = 5s;
constexpr int kLookMs = 100;

std::vector<Command> local_commands(const std::vector<std::uint32_t>& hosts, const std::string& meeting) {
  // Inside `verbatim exec` this machine is a cluster.
  const char* emulated = std::getenv(protocol::kHostsVariable);
  const std::size_t machines = emulated != nullptr ? std::strtoul(emulated, nullptr, 10) : 0;
  std::vector<Command> commands;
  for (std::size_t slot = 0; slot < hosts.size(); ++slot) {
    const auto local_rank = static_cast<std::uint32_t>(std::count(hosts.data(), &hosts[slot], hosts[slot]));
    auto variables = rank_variables(slot, hosts.size(), local_rank, 0);
    variables["MASTER_ADDR"] = meeting;
    if (machines > 0) variables[protocol::kHostVariable] = std::to_string(hosts[slot] % machines);
    commands.push_back({{supervisor::Installation().rank_program(), "ordered"}, std::move(variables)});
  }
  return commands;
}

// Launchers differ in which variables they pass on, so `env` sets those that the library reads.
Words rank_words(const workloads::Order& order) {
  Words words{"env", "-u", "RANK"};
  // Where the launcher places the ranks, only the user can say where the first will be.
  const char* const first =
      !order.slots[0].host.empty() ? order.slots[0].host.c_str() : std::getenv("MASTER_ADDR");
  if (first != nullptr) words.push_back(fmt::format("MASTER_ADDR={}", first));
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("GDAKI_")) words.emplace_back(*variable);
  }
  words.insert(words.end(), {supervisor::Installation().rank_program(), "ordered"});
  return words;
}

Command launcher_command(const workloads::Order& order, const Site& site) {
  // A rank and its proxy must not be bound to one core, and the host list says how many ranks a host takes.
  Command command{site.launcher,
                  {{"OMPI_MCA_hwloc_base_binding_policy", "none"},
                   {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                   {"PRTE_MCA_hwloc_default_binding_policy", "none"}}};
  std::erase_if(command.environment,
                [](const auto& variable) { return std::getenv(variable.first.c_str()) != nullptr; });
  const auto append = [&](const Words& words) {
    std::ranges::copy(words, std::back_inserter(command.arguments));
  };
  Words hosts;
  for (const workloads::Slot& slot : order.slots) hosts.push_back(slot.host);
  const bool by_srun = std::filesystem::path(site.launcher[0]).filename() == "srun";
  if (by_srun || site.hosts.empty()) {
    append({"-n", std::to_string(hosts.size())});
    if (by_srun) append({"--input=0", "--kill-on-bad-exit"});
    if (!site.hosts.empty())
      append({"--distribution=arbitrary", fmt::format("--nodelist={}", fmt::join(hosts, ","))});
    append(rank_words(order));
    return command;
  }
  // One program for each host, which is how both Open MPI and MPICH number ranks in the order given.
  for (auto first = hosts.begin(); first != hosts.end();) {
    const auto last =
        std::find_if(first, hosts.end(), [&](const std::string& host) { return host != *first; });
    if (first != hosts.begin()) append({":"});
    append({"-n", std::to_string(last - first), "-host", fmt::format("{}:{}", *first, last - first)});
    append(rank_words(order));
    first = last;
  }
  return command;
}

// Rank 0's standard input, and the ranks' standard output.
class Line {
 public:
  explicit Line(const workloads::Order& order) : unsent_(encode(order)) {
    const std::uint64_t size = unsent_.size();
    unsent_.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
    std::array<int, 2> ends{};
    // A socket, on which writing to a rank that has died raises no signal.
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
    their_input = Descriptor(ends[0]);
    input_ = Descriptor(ends[1]);
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    output_ = Descriptor(ends[0]);
    their_output = Descriptor(ends[1]);
  }

  // Returns whether any output has come.
  bool exchange(int signals, int patience_ms) {
    std::array waits{pollfd{output_.get(), POLLIN, 0},
                     pollfd{sent_ < unsent_.size() ? input_.get() : -1, POLLOUT, 0},
                     pollfd{signals, POLLIN, 0}};
    poll(waits.data(), waits.size(), patience_ms);
    if (waits[1].revents != 0) {
      const ssize_t count =
          send(input_.get(), &unsent_[sent_], unsent_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
      sent_ += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    }
    std::array<char, 65536> bytes{};
    const ssize_t count = waits[0].revents != 0 ? read(output_.get(), bytes.data(), bytes.size()) : 0;
    if (count > 0) received.append(bytes.data(), static_cast<std::size_t>(count));
    return count > 0;
  }
  void ask_to_stop() { input_ = Descriptor(); }

  Descriptor their_input;
  Descriptor their_output;
  std::string received;

 private:
  std::string unsent_;
  std::size_t sent_ = 0;
  Descriptor input_;
  Descriptor output_;
};

// The launcher's own lines are passed on.
std::vector<workloads::RankReport> read_reports(const std::string& output) {
  std::string others;
  std::vector<workloads::RankReport> reports = workloads::decode_reports(output, others);
  fmt::print(stderr, "{}", others);
  return reports;
}

void start(supervisor::Children& children, std::vector<Command> commands, const Line& line) {
  const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  for (Command& command : commands) {
    command.input = children.all().empty() ? line.their_input.get() : nothing.get();
    command.output = line.their_output.get();
    try {
      children.launch(std::move(command));
    } catch (const supervisor::LaunchError& error) {
      throw CannotRun(fmt::format("{}. Install it, or name another with --launcher", error.what()));
    }
  }
}

}  // namespace

std::vector<workloads::RankReport> launch(const workloads::Order& order,
                                          const std::vector<std::uint32_t>& hosts, const Site& site,
                                          supervisor::Limits& limits) {
  const supervisor::PrivateDirectory folder;
  Line line(order);
  supervisor::Children children(limits.original_mask());
  start(children,
        site.launcher.empty() ? local_commands(hosts, folder.path() / "meeting")
                              : std::vector{launcher_command(order, site)},
        line);
  bool stopped = false;
  for (auto deadline = Clock::time_point::max(); !children.all_exited() && Clock::now() < deadline;) {
    line.exchange(limits.descriptor(), kLookMs);
    limits.read_signals();
    children.reap();
    stopped = stopped || limits.interrupt() != 0 || limits.timed_out();
    if (stopped) line.ask_to_stop();
    if (stopped || children.first_failure()) deadline = std::min(deadline, Clock::now() + kGrace);
  }
  // A launcher that is killed outright leaves its ranks behind.
  if (!site.launcher.empty() && !children.all_exited()) kill(children.all()[0].pid, SIGTERM);
  for (const auto deadline = Clock::now() + kGrace;
       !site.launcher.empty() && !children.all_exited() && Clock::now() < deadline; children.reap())
    line.exchange(-1, kLookMs);
  while (line.exchange(-1, 0)) {
  }

  std::vector<workloads::RankReport> reports = read_reports(line.received);
  if (reports.size() == order.slots.size()) return reports;
  if (stopped) return {};
  const std::uint32_t child = children.first_failure().value_or(0);
  throw CannotRun(
      fmt::format("the ranks gave no report: {} {}. Its own message is above, if it left one",
                  site.launcher.empty() ? fmt::format("rank {}", order.slots[child].rank) : site.launcher[0],
                  describe_end(children.all()[child].status.value_or(0))));
}

}  // namespace verbatim::study
