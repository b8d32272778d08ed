#include "workloads/patterns.hpp"

#include <algorithm>
#include <functional>

#include "workloads/draws.hpp"

namespace verbatim::workloads {

std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t to, Flow shape) {
  std::vector<Flow> flows;
  shape.destination = to;
  for (const std::uint32_t rank : ranks) {
    shape.source = rank;
    if (rank != to) flows.push_back(shape);
  }
  return flows;
}

std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow shape) {
  std::vector<Flow> flows;
  flows.reserve(ranks.size() * ranks.size());
  for (std::size_t from = 0; from < ranks.size(); ++from) {
    shape.source = ranks[from];
    for (std::size_t step = 1; step < ranks.size(); ++step) {
      shape.destination = ranks[(from + step) % ranks.size()];
      flows.push_back(shape);
    }
  }
  return flows;
}

std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow shape) {
  if (ranks.size() < 2) return {};
  Draws draws(seed);
  std::vector<std::uint32_t> peers(ranks.begin(), ranks.end());
  // About one shuffle in e leaves no rank with itself.
  while (!std::ranges::equal(peers, ranks, std::not_equal_to{})) draws.shuffle(peers);
  std::vector<Flow> flows;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    shape.source = ranks[at];
    shape.destination = peers[at];
    flows.push_back(shape);
  }
  return flows;
}

void add_dependent(Builder& builder, std::span<const DependentFlow> flows) {
  std::vector<std::pair<Builder::FlowId, Stream>> made;
  for (const auto& [flow, conditions] : flows) {
    const Builder::FlowId id = builder.connect(flow);
    const Stream main = builder.main_stream(flow.source);
    const Stream stream = builder.add_stream(flow.source);
    builder.order(main, stream);
    builder.delay(stream, flow.start_ns);
    for (const auto& [earlier, completed] : conditions)
      completed ? builder.order(made[earlier].second, stream) : builder.wait(stream, made[earlier].first, 1);
    builder.send(stream, id, flow.bytes, true);
    builder.flush(stream, id);
    made.emplace_back(id, stream);
  }
  for (const auto& [id, stream] : made) builder.order(stream, builder.main_stream(stream.rank));
}

double SizeDistribution::mean() const {
  double sum = points.front().bytes * points.front().share;
  for (std::size_t at = 1; at < points.size(); ++at)
    sum += (points[at - 1].bytes + points[at].bytes) / 2 * (points[at].share - points[at - 1].share);
  return sum;
}

double SizeDistribution::quantile(double share) const {
  const auto above = std::ranges::upper_bound(points, share, {}, &Point::share);
  if (above == points.begin()) return above->bytes;
  const Point& below = above[-1];
  return below.bytes + (above->bytes - below.bytes) * (share - below.share) / (above->share - below.share);
}

std::vector<Flow> poisson(std::span<const std::uint32_t> ranks, const SizeDistribution& sizes,
                          double mean_gap_ns, std::uint64_t duration_ns, std::uint64_t seed,
                          const Flow& shape) {
  std::vector<Flow> flows;
  Draws draws(seed);
  // The sum of the ranks' processes is one too.
  const double gap_ns = mean_gap_ns / static_cast<double>(ranks.size());
  for (double time_ns = draws.exponential(gap_ns); time_ns < static_cast<double>(duration_ns);) {
    const std::size_t from = draws.below(ranks.size());
    Flow& flow = flows.emplace_back(shape);
    flow.source = ranks[from];
    flow.destination = ranks[(from + 1 + draws.below(ranks.size() - 1)) % ranks.size()];
    flow.bytes = static_cast<std::uint64_t>(std::max(1.0, std::round(sizes.quantile(draws.fraction()))));
    flow.start_ns += static_cast<std::uint64_t>(time_ns);
    time_ns += draws.exponential(gap_ns);
  }
  return flows;
}

}  // namespace verbatim::workloads
