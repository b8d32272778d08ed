// One rank of a run on hardware. The main thread runs the plan, which may never end. So a second thread, the
// reporter, exchanges status with the other ranks, decides when the run is over, and sends the report.
//
// A slot is one of the processes that the launcher starts, so `world_.rank()` is a slot's index, and
// `slot_.rank` is the rank in the scenario. See workloads/rank_protocol.hpp.
#include "rank/hardware_rank.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <future>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/nics.hpp"
#include "rank/nic_counters.hpp"
#include "rank/resources.hpp"
#include "rank/run_loop.hpp"
#include "rank/user_commands.hpp"

namespace verbatim::rank {
namespace {

using namespace std::chrono_literals;
using workloads::OutcomeWord;
using workloads::RankReport;
using workloads::RunRequest;

// The wall time between two exchanges of status.
constexpr auto kStatusInterval = 100ms;
// The receiver of a failed flow would wait for ever. So after a flow has failed, the run ends when no outcome
// has changed for this many exchanges. A larger value gives slow flows more time, but reports the failure
// later.
constexpr int kMaxIntervalsWithoutProgress = 30;

// Returns the concatenation of all ranks' `text`.
std::string all_gather_text(const gdaki::Bootstrap& world, const std::string& text) {
  const std::vector<char> all = world.all_gather(std::vector(text.begin(), text.end()));
  return {all.begin(), all.end()};
}

std::string read_standard_input(std::size_t size) {
  std::string bytes(size, '\0');
  if (std::fread(bytes.data(), 1, size, stdin) != size)
    throw gdaki::Error(
        "the request for the run did not arrive. The launcher must pass its standard input to rank 0");
  return bytes;
}

// Rank 0 reads the request's size and then its bytes. The other ranks contribute nothing to the all-gather,
// which therefore acts as a broadcast.
RunRequest receive_request(const gdaki::Bootstrap& world) {
  std::uint64_t size = 0;
  if (world.rank() == 0) read_standard_input(sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  RunRequest request = workloads::decode_request(all_gather_text(world, read_standard_input(size)));
  if (request.version != VERBATIM_VERSION) {
    throw gdaki::Error("this machine has Verbatim " VERBATIM_VERSION ", but the run was started by version " +
                       request.version + ". Install the same version on every machine");
  }
  if (request.slots.size() != world.size()) {
    throw gdaki::Error("the launcher started " + std::to_string(world.size()) +
                       " ranks, but the scenario needs " + std::to_string(request.slots.size()));
  }
  return request;
}

// Rank 0 prints the reports of all ranks.
void send_report(const gdaki::Bootstrap& world, const RankReport& report) {
  const std::string all_reports = all_gather_text(world, encode_report(report));
  if (world.rank() == 0) {
    std::fputs(all_reports.c_str(), stdout);
    std::fflush(stdout);
  }
  world.barrier();
}

std::vector<std::string> all_gather_host_names(const gdaki::Bootstrap& world, const std::string& own_name) {
  using Name = std::array<char, HOST_NAME_MAX + 1>;
  Name own{};
  own_name.copy(own.data(), HOST_NAME_MAX);
  std::vector<std::string> names;
  for (const Name& name : world.all_gather(own)) names.emplace_back(name.data());
  return names;
}

// The `verbatim` command asks for a stop by closing rank 0's standard input. That also happens if it dies.
bool is_standard_input_closed() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  // The request has already been read, so the only event that can follow is the end of the input.
  return poll(&input, 1, /*timeout=*/0) > 0;
}

class HardwareRank {
 public:
  void run() {
    const std::optional<gdaki::Device> device = open_hardware();
    const std::vector<std::uint8_t> has_device = world_.all_gather(std::uint8_t{device.has_value()});
    // If any rank lacks its hardware, no rank runs, and the reports carry the reasons.
    if (std::ranges::count(has_device, 0) > 0) {
      send_report(world_, report_);
      return;
    }
    const gdaki::Location location = request_.on_gpu ? gdaki::Location::kGpu : gdaki::Location::kHost;
    Resources resources(world_, *device, location, slot_.rank, job_);
    Task& task = resources.task();
    task.must_time_flows = true;
    report_.transport_summary = resources.describe_transport();
    const std::unique_ptr<Runner> runner = request_.on_gpu ? make_gpu_runner(task) : make_cpu_runner(task);
    const CounterBaseline counters(nic_names_);
    world_.barrier();
    for (workloads::UserCommand command : slot_.commands) {
      command.environment.try_emplace("MASTER_ADDR", address_of_slot(command.first_slot));
      commands_.start(command);
    }
    world_.barrier();

    std::thread reporter([&] { wait_and_report(counters); });
    try {
      runner->run();
    } catch (const std::exception& error) {
      exit_with_error(error);
    }
    plan_ended_.set_value();
    reporter.join();
  }

 private:
  // What each rank tells all others, once in every kStatusInterval.
  struct RankStatus {
    bool is_busy;
    bool has_failed_flow;
    bool wants_to_stop;
    std::uint64_t outcome_checksum;  // changes when an outcome changes; 0 until some flow has failed
  };

  // Selects this rank's GPU and opens its NIC. On failure, it puts the reason into the report.
  std::optional<gdaki::Device> open_hardware() try {
    namespace gpu = gdaki::detail::gpu;
    gdaki::detail::usable_nics();  // throws if there is no NIC, which is reported before a missing GPU
    if (request_.on_gpu) {
      const auto local_rank =
          std::count(host_names_.begin(), host_names_.begin() + world_.rank(), report_.host);
      report_.is_gpu_error = true;  // stays set if the next line throws
      gpu::set_device(static_cast<int>(local_rank % std::max(std::ssize(gpu::list_devices()), 1L)));
      report_.is_gpu_error = false;
    }
    for (const gdaki::detail::NicInfo& nic : gdaki::detail::usable_nics()) nic_names_.push_back(nic.name);
    // Once a GPU is selected, the NIC nearest to it comes first.
    return gdaki::Device(nic_names_[request_.on_gpu ? 0 : slot_.nic % nic_names_.size()]);
  } catch (const gdaki::Error& error) {
    report_.hardware_error = error.what();
    return std::nullopt;
  }

  std::string address_of_slot(std::uint32_t slot) const {
    const bool is_single_host = std::ranges::count(host_names_, report_.host) == std::ssize(host_names_);
    if (is_single_host) return "127.0.0.1";
    return request_.slots[slot].host.empty() ? host_names_[slot] : request_.slots[slot].host;
  }

  // The plan may still be writing its outcomes, so each word is read atomically.
  std::vector<OutcomeWord> read_outcome_words() const {
    std::vector<OutcomeWord> nonzero_words;
    const auto* const words = reinterpret_cast<const std::uint64_t*>(job_.outcome_bytes().data());
    for (std::size_t index = 0; index < job_.outcome_bytes().size() / sizeof *words; ++index) {
      const std::uint64_t value = Platform::acquire(words + index);
      if (value != 0) nonzero_words.push_back({.index = index, .value = value});
    }
    return nonzero_words;
  }

  bool has_failed_flow() const {
    return std::ranges::any_of(flow_ends_, [&](const workloads::FlowEnd& flow_end) {
      return Platform::acquire(&job_.outcomes().flows[flow_end.flow].syndrome) != 0;
    });
  }

  // Waits for one kStatusInterval, or less if this rank finishes, and returns this rank's status.
  RankStatus wait_for_status(const std::future<void>& plan_ended) {
    const bool is_plan_running = plan_ended.wait_for(kStatusInterval) != std::future_status::ready;
    if (!is_plan_running && commands_.is_any_running()) std::this_thread::sleep_for(kStatusInterval);
    RankStatus status{
        .is_busy = is_plan_running || commands_.is_any_running(),
        .has_failed_flow = has_failed_flow(),
        .wants_to_stop = (world_.rank() == 0 && is_standard_input_closed()) || commands_.has_any_failed(),
        .outcome_checksum = 0};
    if (has_any_rank_failed_flow_) {
      for (const OutcomeWord& word : read_outcome_words()) status.outcome_checksum += word.value;
    }
    return status;
  }

  // Returns true if all ranks have finished, and false if the run must be stopped early.
  bool wait_for_all_ranks() {
    const std::future<void> plan_ended = plan_ended_.get_future();
    std::uint64_t previous_checksum = 0;
    int intervals_without_progress = 0;
    while (intervals_without_progress < kMaxIntervalsWithoutProgress) {
      const std::vector<RankStatus> statuses = world_.all_gather(wait_for_status(plan_ended));
      if (std::ranges::none_of(statuses, &RankStatus::is_busy)) return true;
      if (std::ranges::any_of(statuses, &RankStatus::wants_to_stop)) return false;
      has_any_rank_failed_flow_ = std::ranges::any_of(statuses, &RankStatus::has_failed_flow);
      std::uint64_t checksum = 0;
      for (const RankStatus& status : statuses) checksum += status.outcome_checksum;
      const bool is_stuck = has_any_rank_failed_flow_ && checksum == previous_checksum;
      intervals_without_progress = is_stuck ? intervals_without_progress + 1 : 0;
      previous_checksum = checksum;
    }
    return false;
  }

  // The body of the reporter thread.
  void wait_and_report(const CounterBaseline& counters) try {
    const bool have_all_finished = wait_for_all_ranks();
    report_.command_statuses = commands_.poll_statuses();
    commands_.kill_all();
    report_.outcome_words = read_outcome_words();
    report_.nics = counters.read_increase();
    send_report(world_, report_);
    if (!have_all_finished) _exit(0);  // the main thread may still be inside the plan
  } catch (const std::exception& error) {
    exit_with_error(error);
  }

  // Runs no destructors, because the other thread may still be using this object.
  [[noreturn]] void exit_with_error(const std::exception& error) {
    std::fprintf(stderr, "rank %u on %s: %s\n", slot_.rank, report_.host.c_str(), error.what());
    commands_.kill_all();
    _exit(1);
  }

  gdaki::Bootstrap world_;
  RunRequest request_ = receive_request(world_);
  const workloads::Slot& slot_ = request_.slots[world_.rank()];
  workloads::JobFile job_{std::as_bytes(std::span(request_.job_file))};
  std::vector<workloads::FlowEnd> flow_ends_ = job_.plan(slot_.rank).flow_ends;
  RankReport report_{.host = host_name()};
  std::vector<std::string> host_names_ = all_gather_host_names(world_, report_.host);  // by slot
  std::vector<std::string> nic_names_;
  UserCommands commands_;
  std::promise<void> plan_ended_;
  bool has_any_rank_failed_flow_ = false;
};

}  // namespace

void run_hardware_rank() { HardwareRank().run(); }

}  // namespace verbatim::rank
