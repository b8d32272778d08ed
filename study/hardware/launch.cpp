// A "slot" is one process to start, for one rank of the scenario that has work (see
// workloads/rank_protocol.hpp). Here "rank 0" is the process of the first slot. It gets the request on its
// standard input.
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
using Clock = supervisor::RunLimits::Clock;
using Words = std::vector<std::string>;

// How much wall time the ranks get to report after they were asked to stop, or to exit after one of them has
// failed.
constexpr auto kGracePeriod = 5s;
constexpr int kPollIntervalMs = 100;
constexpr int kNoFileDescriptor = -1;  // poll(2) ignores an entry with this value

Words rank_program_words() { return {supervisor::Installation().rank_program(), "hardware"}; }

// The commands that start all ranks on this machine. The ranks find each other through `bootstrap_socket`.
std::vector<Command> local_commands(const std::vector<std::uint32_t>& host_numbers,
                                    const std::string& bootstrap_socket) {
  // Inside `verbatim exec`, this machine emulates several hosts, and the ranks are spread over them.
  const char* hosts_variable = std::getenv(protocol::kHostCountVariable);
  const std::size_t emulated_hosts =
      hosts_variable != nullptr ? std::strtoul(hosts_variable, nullptr, 10) : 0;
  std::vector<Command> commands;
  for (std::size_t slot = 0; slot < host_numbers.size(); ++slot) {
    const std::uint32_t host = host_numbers[slot];
    const auto local_rank =
        static_cast<std::uint32_t>(std::count(host_numbers.data(), &host_numbers[slot], host));
    auto variables = make_rank_environment(slot, host_numbers.size(), local_rank, /*port=*/0);
    variables["MASTER_ADDR"] = bootstrap_socket;
    if (emulated_hosts > 0) variables[protocol::kHostVariable] = std::to_string(host % emulated_hosts);
    commands.push_back({.arguments = rank_program_words(), .environment = std::move(variables)});
  }
  return commands;
}

// The command that the launcher runs for each rank. Launchers differ in which variables they pass on, so
// `env` sets the variables that gdaki reads. It also removes RANK, because gdaki would prefer an inherited
// RANK to the launcher's own variable.
Words remote_rank_words(const workloads::RunRequest& request) {
  Words words{"env", "-u", "RANK"};
  // Without --hosts the launcher places the ranks, and only the user can say where the first one will be.
  const std::string& first_host = request.slots[0].host;
  const char* const master_address = !first_host.empty() ? first_host.c_str() : std::getenv("MASTER_ADDR");
  if (master_address != nullptr) words.push_back(fmt::format("MASTER_ADDR={}", master_address));
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("GDAKI_")) words.emplace_back(*variable);
  }
  std::ranges::copy(rank_program_words(), std::back_inserter(words));
  return words;
}

// Settings for Open MPI, unless the user has set them. Binding is off, because a rank and gdaki's proxy
// thread, which posts work for kernels, must not share one core. Oversubscription is on, because the host
// list decides how many ranks a host runs.
std::map<std::string, std::string> launcher_variables() {
  std::map<std::string, std::string> variables{{"OMPI_MCA_hwloc_base_binding_policy", "none"},
                                               {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                               {"PRTE_MCA_hwloc_default_binding_policy", "none"}};
  std::erase_if(variables,
                [](const auto& variable) { return std::getenv(variable.first.c_str()) != nullptr; });
  return variables;
}

Command launcher_command(const workloads::RunRequest& request, const LaunchOptions& launch) {
  Command command{.arguments = launch.launcher, .environment = launcher_variables()};
  const auto append = [&](const Words& words) {
    std::ranges::copy(words, std::back_inserter(command.arguments));
  };
  Words slot_hosts;
  for (const workloads::Slot& slot : request.slots) slot_hosts.push_back(slot.host);
  const bool is_srun = std::filesystem::path(launch.launcher[0]).filename() == "srun";
  if (is_srun || launch.hosts.empty()) {
    append({"-n", std::to_string(slot_hosts.size())});
    // --input=0 sends the standard input to rank 0 alone.
    if (is_srun) append({"--input=0", "--kill-on-bad-exit"});
    if (!launch.hosts.empty())
      append({"--distribution=arbitrary", fmt::format("--nodelist={}", fmt::join(slot_hosts, ","))});
    append(remote_rank_words(request));
    return command;
  }
  // Each host gets its own section of mpirun's command line. In that form, both Open MPI and MPICH number the
  // ranks in the order given.
  for (auto first = slot_hosts.begin(); first != slot_hosts.end();) {
    const auto end =
        std::find_if(first, slot_hosts.end(), [&](const std::string& host) { return host != *first; });
    const auto rank_count = end - first;
    if (first != slot_hosts.begin()) append({":"});
    append({"-n", std::to_string(rank_count), "-host", fmt::format("{}:{}", *first, rank_count)});
    append(remote_rank_words(request));
    first = end;
  }
  return command;
}

// Sends the request to rank 0's standard input, and collects the standard output of the ranks.
class RankPipes {
 public:
  explicit RankPipes(const workloads::RunRequest& request) : request_bytes_(encode_request(request)) {
    const std::uint64_t size = request_bytes_.size();
    request_bytes_.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
    std::array<int, 2> ends{};
    // The input is a socket, because MSG_NOSIGNAL then prevents SIGPIPE if rank 0 has died.
    throw_if_failed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
    child_input_ = FileDescriptor(ends[0]);
    request_writer_ = FileDescriptor(ends[1]);
    throw_if_failed(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    output_reader_ = FileDescriptor(ends[0]);
    child_output_ = FileDescriptor(ends[1]);
  }

  // Sends and receives whatever is possible within `timeout_ms`. It returns early if `signal_descriptor`
  // becomes readable. The result says whether any output was received.
  bool transfer(int signal_descriptor, int timeout_ms) {
    const bool has_unsent_bytes = sent_bytes_ < request_bytes_.size();
    std::array polled{pollfd{.fd = output_reader_.get(), .events = POLLIN, .revents = 0},
                      pollfd{.fd = has_unsent_bytes ? request_writer_.get() : kNoFileDescriptor,
                             .events = POLLOUT,
                             .revents = 0},
                      pollfd{.fd = signal_descriptor, .events = POLLIN, .revents = 0}};
    poll(polled.data(), polled.size(), timeout_ms);
    const bool can_read = polled[0].revents != 0;
    const bool can_write = polled[1].revents != 0;
    if (can_write) send_some();
    return can_read && read_some();
  }
  // Rank 0 treats the end of its input as a request to stop.
  void ask_to_stop() { request_writer_ = FileDescriptor(); }

  int child_input() const { return child_input_.get(); }
  int child_output() const { return child_output_.get(); }
  const std::string& output() const { return output_; }

 private:
  void send_some() {
    const ssize_t count = send(request_writer_.get(), &request_bytes_[sent_bytes_],
                               request_bytes_.size() - sent_bytes_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) sent_bytes_ += static_cast<std::size_t>(count);
  }

  bool read_some() {
    std::array<char, 1 << 16> buffer{};
    const ssize_t count = read(output_reader_.get(), buffer.data(), buffer.size());
    if (count > 0) output_.append(buffer.data(), static_cast<std::size_t>(count));
    return count > 0;
  }

  std::string request_bytes_;  // the request's size, followed by the request
  std::size_t sent_bytes_ = 0;
  std::string output_;
  FileDescriptor child_input_;
  FileDescriptor child_output_;
  FileDescriptor request_writer_;
  FileDescriptor output_reader_;
};

// Lines that the launcher itself has printed are passed on to standard error.
std::vector<workloads::RankReport> extract_reports(const std::string& output) {
  std::string other_lines;
  std::vector<workloads::RankReport> reports = workloads::decode_reports(output, other_lines);
  fmt::print(stderr, "{}", other_lines);
  return reports;
}

// The first command, which is the launcher or rank 0, gets the request on its standard input.
void start_commands(supervisor::Children& children, std::vector<Command> commands, const RankPipes& pipes) {
  const FileDescriptor null_input(throw_if_failed(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  for (Command& command : commands) {
    command.stdin_descriptor = children.all().empty() ? pipes.child_input() : null_input.get();
    command.stdout_descriptor = pipes.child_output();
    try {
      children.launch(std::move(command));
    } catch (const supervisor::LaunchError& error) {
      throw CannotRun(fmt::format("{}. Install it, or name another launcher with --launcher", error.what()));
    }
  }
}

// Waits until all children have exited, or until the grace period after a stop or a failure is over. Returns
// whether the run was stopped by a signal or by the timeout.
bool wait_for_children(supervisor::Children& children, RankPipes& pipes, supervisor::RunLimits& limits) {
  bool was_stopped = false;
  auto deadline = Clock::time_point::max();
  while (!children.have_all_exited() && Clock::now() < deadline) {
    pipes.transfer(limits.signal_descriptor(), kPollIntervalMs);
    limits.read_signals();
    children.reap();
    was_stopped = was_stopped || limits.interrupt_signal() != 0 || limits.has_timed_out();
    if (was_stopped) pipes.ask_to_stop();
    if (was_stopped || children.first_failed_job())
      deadline = std::min(deadline, Clock::now() + kGracePeriod);
  }
  return was_stopped;
}

// SIGTERM lets the launcher end its ranks. SIGKILL would leave them running.
void terminate_launcher(supervisor::Children& children, RankPipes& pipes) {
  kill(children.all()[0].pid, SIGTERM);
  const auto deadline = Clock::now() + kGracePeriod;
  while (!children.have_all_exited() && Clock::now() < deadline) {
    pipes.transfer(kNoFileDescriptor, kPollIntervalMs);
    children.reap();
  }
}

}  // namespace

std::vector<workloads::RankReport> run_hardware_ranks(const workloads::RunRequest& request,
                                                      const std::vector<std::uint32_t>& host_numbers,
                                                      const LaunchOptions& launch,
                                                      supervisor::RunLimits& limits) {
  const bool has_launcher = !launch.launcher.empty();
  const supervisor::PrivateDirectory folder;
  RankPipes pipes(request);
  supervisor::Children children(limits.original_signal_mask());
  std::vector<Command> commands = has_launcher ? std::vector{launcher_command(request, launch)}
                                               : local_commands(host_numbers, folder.path() / "meeting");
  start_commands(children, std::move(commands), pipes);
  const bool was_stopped = wait_for_children(children, pipes, limits);
  if (has_launcher && !children.have_all_exited()) terminate_launcher(children, pipes);
  // Read the output that is still in the pipe.
  while (pipes.transfer(kNoFileDescriptor, /*timeout_ms=*/0)) {
  }

  std::vector<workloads::RankReport> reports = extract_reports(pipes.output());
  if (reports.size() == request.slots.size()) return reports;
  if (was_stopped) return {};
  const std::uint32_t child = children.first_failed_job().value_or(0);
  const std::string child_name =
      has_launcher ? launch.launcher[0] : fmt::format("rank {}", request.slots[child].rank);
  throw CannotRun(fmt::format("the ranks gave no report: {} {}. If it printed a message, that is above",
                              child_name, describe_wait_status(children.all()[child].status.value_or(0))));
}

}  // namespace verbatim::study
