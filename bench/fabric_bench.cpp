#include <benchmark/benchmark.h>

#include "study/run/run.hpp"

namespace verbatim {
namespace {

// Measures the wall time of a whole run: reading the files, building the cluster, simulating, and computing
// the verdict. `workload` is a folder of bench/: w2 and w3 are permutations of 2 MB flows on 128 and 1,024
// hosts. A hop is one data packet crossing one link. The fabric "voq" cuts packets into cells, so there it is
// one cell crossing one link.
void run(benchmark::State& state, const std::string& workload, const std::string& fabric) {
  double hops = 0;
  while (state.KeepRunning()) {
    const study::Result result = study::run(study::load_scenario(
        VERBATIM_BENCH_DIR "/" + workload + "/scenario.yaml", {{"fabric.kind=" + fabric}}));
    if (result.status != study::kPass) return state.SkipWithError(result.failure_reasons.front().c_str());
    hops +=
        result.metrics[fabric == "voq" ? study::Metric::kCellHops : study::Metric::kDataPacketHops].value_or(
            0);
  }
  state.counters["hops"] = hops;
  state.counters["hops_per_second"] = {hops, benchmark::Counter::kIsRate};
}
BENCHMARK_CAPTURE(run, w2, "w2", "roce")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, w3, "w3", "roce")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, infiniband, "w2", "infiniband")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(run, voq, "w2", "voq")->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace verbatim
