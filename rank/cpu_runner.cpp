#include "rank/runner.hpp"
#include "workloads/payload.hpp"

namespace verbatim::rank {
namespace {

using workloads::Step;

class CpuRunner final : public Runner {
 public:
  void prepare(const std::vector<Step>& steps, std::span<workloads::Outcome> outcomes) override {
    steps_ = steps;
    outcomes_ = outcomes;
    for (const auto& [kind, channel] : steps) {
      if (kind == Step::Kind::kPutSignal)
        workloads::fill_payload(words_of(channel), channel.bytes, channel.flow, 0, 1);
    }
  }

  void run() override {
    workloads::Executor executor(steps_.data(), static_cast<std::uint32_t>(steps_.size()),
                                 Platform::now_ns());
    while (const workloads::Channel* channel = next_arrival(executor)) {
      workloads::Outcome& outcome = outcomes_[channel->flow];
      outcome.wrong_bytes =
          workloads::count_wrong_bytes(words_of(*channel), channel->bytes, channel->flow, 0, 1);
      outcome.arrived = 1;
    }
  }

 private:
  std::vector<Step> steps_;
  std::span<workloads::Outcome> outcomes_;
};

}  // namespace

std::unique_ptr<Runner> cpu_runner() { return std::make_unique<CpuRunner>(); }

}  // namespace verbatim::rank
