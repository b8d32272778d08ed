#include "workloads/patterns.hpp"

#include <algorithm>
#include <functional>

#include "workloads/random_draws.hpp"

namespace verbatim::workloads {
namespace {

Flow flow_between(std::uint32_t source, std::uint32_t destination, Flow prototype) {
  prototype.source = source;
  prototype.destination = destination;
  return prototype;
}

}  // namespace

std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t receiver, Flow prototype) {
  std::vector<Flow> flows;
  for (const std::uint32_t rank : ranks) {
    if (rank != receiver) flows.push_back(flow_between(rank, receiver, prototype));
  }
  return flows;
}

std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow prototype) {
  std::vector<Flow> flows;
  flows.reserve(ranks.size() * ranks.size());
  for (std::size_t from = 0; from < ranks.size(); ++from) {
    for (std::size_t distance = 1; distance < ranks.size(); ++distance)
      flows.push_back(flow_between(ranks[from], ranks[(from + distance) % ranks.size()], prototype));
  }
  return flows;
}

std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow prototype) {
  if (ranks.size() < 2) return {};
  RandomDraws draws(seed);
  std::vector<std::uint32_t> receivers(ranks.begin(), ranks.end());
  // Shuffle until no rank is its own receiver. On average that takes e, about 2.7, shuffles.
  const auto has_no_self_flow = [&] { return std::ranges::equal(receivers, ranks, std::not_equal_to{}); };
  while (!has_no_self_flow()) draws.shuffle(receivers);
  std::vector<Flow> flows;
  flows.reserve(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i)
    flows.push_back(flow_between(ranks[i], receivers[i], prototype));
  return flows;
}

// Each flow gets a stream of its own, so that it waits for nothing but its conditions.
void add_dependent(Builder& builder, std::span<const DependentFlow> flows) {
  struct AddedFlow {
    Builder::FlowId id;
    Stream stream;
  };
  std::vector<AddedFlow> added;
  for (const auto& [flow, conditions] : flows) {
    const Builder::FlowId id = builder.connect(flow);
    const Stream main = builder.main_stream(flow.source);
    const Stream stream = builder.add_stream(flow.source);
    builder.wait_for_stream(stream, main);
    builder.delay_until(stream, flow.start_ns);
    for (const DependentFlow::Condition& condition : conditions) {
      const AddedFlow& earlier = added[condition.flow];
      if (condition.completed) {
        builder.wait_for_stream(stream, earlier.stream);
      } else {
        builder.wait_for_signals(stream, earlier.id, /*signals=*/1);
      }
    }
    builder.put_and_check(stream, id, flow.bytes, Signal::kAfterPut);
    builder.flush(stream, id);
    added.push_back({id, stream});
  }
  for (const AddedFlow& flow : added)
    builder.wait_for_stream(builder.main_stream(flow.stream.rank), flow.stream);
}

double SizeDistribution::mean() const {
  double sum = points.front().bytes * points.front().share;
  for (std::size_t i = 1; i < points.size(); ++i)
    sum += (points[i - 1].bytes + points[i].bytes) / 2 * (points[i].share - points[i - 1].share);
  return sum;
}

double SizeDistribution::quantile(double share) const {
  const auto above = std::ranges::upper_bound(points, share, {}, &Point::share);
  if (above == points.begin()) return above->bytes;
  const Point& below = *std::prev(above);
  return below.bytes + (above->bytes - below.bytes) * (share - below.share) / (above->share - below.share);
}

std::vector<Flow> poisson(std::span<const std::uint32_t> ranks, const SizeDistribution& sizes,
                          double mean_gap_ns, std::uint64_t duration_ns, std::uint64_t seed,
                          const Flow& prototype) {
  std::vector<Flow> flows;
  RandomDraws draws(seed);
  // The ranks' Poisson processes add up to a single one with the sum of their rates.
  const double combined_gap_ns = mean_gap_ns / static_cast<double>(ranks.size());
  double time_ns = draws.exponential(combined_gap_ns);
  while (time_ns < static_cast<double>(duration_ns)) {
    const std::size_t from = draws.integer_below(ranks.size());
    const std::size_t to = (from + 1 + draws.integer_below(ranks.size() - 1)) % ranks.size();
    Flow flow = flow_between(ranks[from], ranks[to], prototype);
    flow.bytes = static_cast<std::uint64_t>(std::max(1.0, std::round(sizes.quantile(draws.fraction()))));
    flow.start_ns += static_cast<std::uint64_t>(time_ns);
    flows.push_back(flow);
    time_ns += draws.exponential(combined_gap_ns);
  }
  return flows;
}

}  // namespace verbatim::workloads
