#include "rank/hardware_rank.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <future>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/nics.hpp"
#include "rank/user_commands.hpp"
#include "rank/wiring.hpp"

namespace verbatim::rank {
namespace {

using namespace std::chrono_literals;
using workloads::Order;
using workloads::RankReport;

// Between two looks at the other ranks.
constexpr auto kRound = 100ms;
// A failed flow's receiver waits for ever. The others get so many rounds after the last news.
constexpr int kPatientRounds = 30;

std::string joined(const gdaki::Bootstrap& world, const std::string& text) {
  const std::vector<char> all = world.all_gather(std::vector(text.begin(), text.end()));
  return {all.begin(), all.end()};
}

std::string read_input(std::size_t size) {
  std::string bytes(size, '\0');
  if (std::fread(bytes.data(), 1, size, stdin) != size)
    throw gdaki::Error("its order has not come. The launcher must pass its standard input to rank 0");
  return bytes;
}

Order receive_order(const gdaki::Bootstrap& world) {
  std::uint64_t size = 0;
  if (world.rank() == 0) read_input(sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  Order order = workloads::decode_order(joined(world, read_input(size)));
  if (order.version != VERBATIM_VERSION)
    throw gdaki::Error("it is of Verbatim " VERBATIM_VERSION ", and its launcher of " + order.version);
  if (order.slots.size() != world.size())
    throw gdaki::Error("the launcher started " + std::to_string(world.size()) +
                       " ranks, and the scenario needs " + std::to_string(order.slots.size()));
  return order;
}

void send_reports(const gdaki::Bootstrap& world, const RankReport& own) {
  const std::string all = joined(world, encode(own));
  if (world.rank() == 0) {
    std::fputs(all.c_str(), stdout);
    std::fflush(stdout);
  }
  world.barrier();
}

class OrderedRank {
 public:
  OrderedRank() {
    using Name = std::array<char, HOST_NAME_MAX + 1>;
    Name own{};
    report_.host.copy(own.data(), HOST_NAME_MAX);
    for (const Name& name : world_.all_gather(own)) hosts_.emplace_back(name.data());
  }

  void run() {
    const std::optional<gdaki::Device> device = find_hardware();
    if (std::ranges::count(world_.all_gather(std::uint8_t{device.has_value()}), 0) > 0)
      return send_reports(world_, report_);
    Wiring wiring(world_, *device, order_.on_gpu ? gdaki::Location::kGpu : gdaki::Location::kHost, slot_.rank,
                  job_);
    wiring.task().times_flows = true;
    report_.way = wiring.way();
    const std::unique_ptr<Runner> runner =
        order_.on_gpu ? gpu_runner(wiring.task()) : cpu_runner(wiring.task());
    const Counters counters(nics_);
    world_.barrier();
    for (workloads::Errand errand : slot_.errands) {
      errand.environment.try_emplace("MASTER_ADDR", address_of(errand.first_slot));
      errands_.start(errand);
    }
    world_.barrier();
    // The plan may never end, so another thread speaks for the rank.
    std::thread speaker([&] { speak(counters); });
    try {
      runner->run();
    } catch (const std::exception& error) {
      die(error);
    }
    plan_ended_.set_value();
    speaker.join();
  }

 private:
  struct News {
    bool busy;
    bool flow_failed;
    bool stop;
    std::uint64_t outcomes;  // a sum that changes when they do
  };

  std::optional<gdaki::Device> find_hardware() try {
    namespace gpu = gdaki::detail::gpu;
    gdaki::detail::usable_nics();  // its absence is the first thing to say
    report_.lacks_gpu = true;
    const auto local_rank = std::count(hosts_.begin(), hosts_.begin() + world_.rank(), report_.host);
    if (order_.on_gpu) gpu::select(static_cast<int>(local_rank % std::max(std::ssize(gpu::all()), 1L)));
    report_.lacks_gpu = false;
    for (const gdaki::detail::Nic& nic : gdaki::detail::usable_nics()) nics_.push_back(nic.name);
    return gdaki::Device(nics_[order_.on_gpu ? 0 : slot_.nic % nics_.size()]);
  } catch (const gdaki::Error& error) {
    report_.lacks = error.what();
    return std::nullopt;
  }

  std::string address_of(std::uint32_t slot) const {
    if (std::ranges::count(hosts_, report_.host) == std::ssize(hosts_)) return "127.0.0.1";
    return order_.slots[slot].host.empty() ? hosts_[slot] : order_.slots[slot].host;
  }

  std::vector<std::pair<std::uint64_t, std::uint64_t>> outcome_words() const {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> words;
    const auto* const all = reinterpret_cast<const std::uint64_t*>(job_.outcome_bytes().data());
    for (std::size_t index = 0; index < job_.outcome_bytes().size() / sizeof *all; ++index) {
      if (const std::uint64_t word = Platform::acquire(all + index); word != 0)
        words.emplace_back(index, word);
    }
    return words;
  }

  News await_news(const std::future<void>& plan) {
    const auto has_errands = [&] { return std::ranges::count(errands_.statuses(), Errands::kRunning) > 0; };
    const bool planning = plan.wait_for(kRound) != std::future_status::ready;
    if (!planning && has_errands()) std::this_thread::sleep_for(kRound);
    pollfd launcher{STDIN_FILENO, POLLIN, 0};  // which closes it, or dies
    News news{planning || has_errands(), false,
              (world_.rank() == 0 && poll(&launcher, 1, 0) > 0) ||
                  std::ranges::any_of(errands_.statuses(), [](int status) { return status > 0; }),
              0};
    for (const workloads::End& end : ends_)
      news.flow_failed =
          news.flow_failed || Platform::acquire(&job_.outcomes().flows[end.flow].syndrome) != 0;
    if (!failed_) return news;
    for (const auto& [index, word] : outcome_words()) news.outcomes += word;
    return news;
  }

  // Whether all ranks have ended by themselves.
  bool await_end() {
    const std::future<void> plan = plan_ended_.get_future();
    std::uint64_t outcomes = 0;
    for (int quiet_rounds = 0; quiet_rounds < kPatientRounds;) {
      const std::vector<News> all = world_.all_gather(await_news(plan));
      if (std::ranges::none_of(all, &News::busy)) return true;
      if (std::ranges::any_of(all, &News::stop)) return false;
      failed_ = std::ranges::any_of(all, &News::flow_failed);
      std::uint64_t sum = 0;
      for (const News& news : all) sum += news.outcomes;
      quiet_rounds = std::exchange(outcomes, sum) == sum && failed_ ? quiet_rounds + 1 : 0;
    }
    return false;
  }

  void speak(const Counters& counters) try {
    const bool ended = await_end();
    report_.statuses = errands_.statuses();
    errands_.kill_all();
    report_.outcome_words = outcome_words();
    report_.nics = counters.rise();
    send_reports(world_, report_);
    if (!ended) _exit(0);
  } catch (const std::exception& error) {
    die(error);
  }

  // The other thread may be anywhere, so nothing is unwound.
  [[noreturn]] void die(const std::exception& error) {
    std::fprintf(stderr, "rank %u on %s: %s\n", slot_.rank, report_.host.c_str(), error.what());
    errands_.kill_all();
    _exit(1);
  }

  gdaki::Bootstrap world_;
  Order order_ = receive_order(world_);
  const workloads::Slot& slot_ = order_.slots[world_.rank()];
  workloads::Job job_{std::as_bytes(std::span(order_.job))};
  std::vector<workloads::End> ends_ = job_.plan(slot_.rank).ends;
  RankReport report_{host_name(), {}, false, {}, {}, {}, {}};
  std::vector<std::string> hosts_;  // by slot
  std::vector<std::string> nics_;
  Errands errands_;
  std::promise<void> plan_ended_;
  bool failed_ = false;  // some rank's flow has
};

}  // namespace

void follow_order() { OrderedRank().run(); }

}  // namespace verbatim::rank
