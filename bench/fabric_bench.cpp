#include <benchmark/benchmark.h>

#include "study/run/run.hpp"

namespace verbatim {
namespace {

// The whole of a run: reading the files, building the cluster, simulating, and the verdict.
void w2(benchmark::State& state) {
  double hops = 0;
  while (state.KeepRunning()) {
    const study::Result result = study::run(study::load_scenario(VERBATIM_BENCH_DIR "/w2/scenario.yaml"));
    if (result.status != study::kPass) return state.SkipWithError(result.reasons.front().c_str());
    hops += result.metrics[study::Metric::kDataPacketHops].value_or(0);
  }
  state.counters["hops"] = hops;
  state.counters["hops_per_second"] = {hops, benchmark::Counter::kIsRate};
}
BENCHMARK(w2)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace verbatim
