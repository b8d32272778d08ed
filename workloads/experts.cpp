#include "workloads/experts.hpp"

#include <algorithm>
#include <numeric>

#include "workloads/random_draws.hpp"

namespace verbatim::workloads {
namespace {

// A dispatch message is a header and the token's values. With FP8, each run of 128 values also has a scale.
constexpr std::uint64_t kBf16Bytes = 2;
constexpr std::uint64_t kDispatchHeaderBytes = 16;
constexpr std::uint64_t kFp8ValuesPerScale = 128;
constexpr std::uint64_t kFp8ScaleBytes = 4;

// Draws the experts of each token, by weight and without replacement. A "position" is an expert's place in
// the order of popularity.
class TokenRouter {
 public:
  explicit TokenRouter(const ExpertsSpec& spec)
      : draws_(spec.seed), experts_by_popularity_(spec.experts), top_k_(spec.top_k) {
    std::iota(experts_by_popularity_.begin(), experts_by_popularity_.end(), 0);
    draws_.shuffle(experts_by_popularity_);
    for (std::uint32_t nth = 1; nth <= spec.experts; ++nth) weights_.push_back(std::pow(nth, -spec.skew));
    std::partial_sum(weights_.begin(), weights_.end(), std::back_inserter(cumulative_weights_));
  }

  // Appends the next token's top_k experts to `experts`.
  void route_token(std::vector<std::uint32_t>& experts) {
    std::vector<std::size_t> chosen;  // positions, sorted
    double remaining_weight = cumulative_weights_.back();
    while (chosen.size() < top_k_) {
      const std::size_t position = find_position(draws_.fraction() * remaining_weight, chosen);
      chosen.insert(std::ranges::upper_bound(chosen, position), position);
      remaining_weight -= weights_[position];
      experts.push_back(experts_by_popularity_[position]);
    }
  }

 private:
  // Returns the position at the cumulative weight `point`, not counting the weight of the `chosen` positions.
  std::size_t find_position(double point, const std::vector<std::size_t>& chosen) const {
    for (const std::size_t position : chosen) {
      if (point >= cumulative_weights_[position] - weights_[position]) point += weights_[position];
    }
    const std::size_t count = weights_.size();
    const auto found = std::ranges::upper_bound(cumulative_weights_, point);
    std::size_t position = static_cast<std::size_t>(found - cumulative_weights_.begin()) % count;
    // A rounding error can still select a position that was chosen before.
    while (std::ranges::binary_search(chosen, position)) position = (position + 1) % count;
    return position;
  }

  RandomDraws draws_;
  std::vector<std::uint32_t> experts_by_popularity_;
  std::uint32_t top_k_;
  std::vector<double> weights_;  // by position
  std::vector<double> cumulative_weights_;
};

// Writes the rounds of dispatch and combine for one group of ranks. A "member" is an index into that group.
class ExpertExchange {
 public:
  ExpertExchange(Builder& builder, std::span<const std::uint32_t> ranks, const ExpertsSpec& spec)
      : builder_(builder),
        spec_(spec),
        router_(spec),
        member_count_(ranks.size()),
        flows_(member_count_ * member_count_) {
    for (const std::uint32_t rank : ranks) streams_.push_back(builder.main_stream(rank));
    for_each_pair(
        [&](std::size_t from, std::size_t to) { flow(from, to) = builder.connect(ranks[from], ranks[to]); });
  }

  void add_round() {
    routes_.clear();
    for (std::size_t token = 0; token < total_tokens(); ++token) router_.route_token(routes_);
    if (spec_.has_dispatch) add_dispatch();
    for (const Stream stream : streams_) builder_.compute(stream, spec_.compute_ns);
    if (spec_.has_combine) add_combine();
  }

 private:
  // Each sender starts with the member after itself, so that the senders do not all start with the same one.
  template <class Visit>
  void for_each_pair(Visit visit) const {
    for (std::size_t from = 0; from < member_count_; ++from) {
      for (std::size_t distance = 1; distance < member_count_; ++distance)
        visit(from, (from + distance) % member_count_);
    }
  }

  Builder::FlowId& flow(std::size_t from, std::size_t to) { return flows_[from * member_count_ + to]; }
  std::uint32_t rank_of(std::size_t member) const { return streams_[member].rank; }
  std::size_t total_tokens() const { return member_count_ * spec_.tokens; }
  std::size_t member_of_expert(std::uint32_t expert) const { return expert * member_count_ / spec_.experts; }
  std::span<const std::uint32_t> experts_of(std::size_t token) const {
    return std::span(routes_).subspan(token * spec_.top_k, spec_.top_k);
  }

  // Moves a buffer of member `from` into a new buffer of member `to`, and returns the new buffer's offset.
  std::uint64_t send(std::size_t from, std::size_t to, std::uint64_t source, std::uint64_t bytes) {
    const Transfer transfer{.from = source, .to = builder_.allocate(rank_of(to), bytes), .bytes = bytes};
    if (from == to) {
      builder_.copy(streams_[from], transfer);
    } else {
      builder_.put(streams_[from], flow(from, to), transfer, Signal::kNone);
    }
    return transfer.to;
  }

  std::uint64_t allocate_filled(std::size_t member, std::uint64_t bytes, PayloadPattern pattern) {
    const std::uint64_t offset = builder_.allocate(rank_of(member), bytes);
    builder_.fill(rank_of(member), offset, bytes, pattern);
    return offset;
  }

  void add_barrier() {
    for_each_pair([&](std::size_t from, std::size_t to) { builder_.signal(streams_[from], flow(from, to)); });
    for_each_pair([&](std::size_t from, std::size_t to) {
      builder_.wait_for_next_signal(streams_[to], flow(from, to));
    });
  }

  void add_dispatch() {
    const std::uint64_t bytes = spec_.dispatch_bytes();
    for (std::size_t token = 0; token < total_tokens(); ++token) {
      const std::size_t owner = token / spec_.tokens;
      const PayloadPattern pattern = builder_.new_pattern();
      const std::uint64_t source = allocate_filled(owner, bytes, pattern);
      for (const std::uint32_t expert : experts_of(token)) {
        const std::size_t receiver = member_of_expert(expert);
        const std::uint64_t received = send(owner, receiver, source, bytes);
        builder_.check(rank_of(receiver), received, bytes, pattern);
      }
    }
    add_barrier();
  }

  // The experts' outputs are not computed from the tokens, but filled in before the run. After the barrier,
  // each token's owner adds up the outputs that it has received.
  void add_combine() {
    struct Addition {
      std::size_t owner;
      Transfer transfer;
    };
    const std::uint64_t bytes = spec_.combine_bytes();
    std::vector<Addition> additions;
    // The loop alternates between the owners, so that the experts do not all send to one rank at a time.
    for (std::size_t i = 0; i < total_tokens(); ++i) {
      const std::size_t owner = i % member_count_;
      const std::size_t token = owner * spec_.tokens + i / member_count_;
      const PayloadPattern pattern = builder_.new_pattern();
      const std::uint64_t sum = builder_.allocate(rank_of(owner), bytes);
      std::uint32_t total_factor = 0;
      for (const std::uint32_t expert : experts_of(token)) {
        const std::size_t sender = member_of_expert(expert);
        const std::uint64_t output =
            allocate_filled(sender, bytes, pattern.times(contributor_factor(expert)));
        const std::uint64_t received = send(sender, owner, output, bytes);
        additions.push_back({owner, {.from = received, .to = sum, .bytes = bytes}});
        total_factor += contributor_factor(expert);
      }
      builder_.check(rank_of(owner), sum, bytes, pattern.times(total_factor));
    }
    add_barrier();
    for (const auto& [owner, transfer] : additions) builder_.accumulate(streams_[owner], transfer);
  }

  Builder& builder_;
  const ExpertsSpec& spec_;
  TokenRouter router_;
  std::size_t member_count_;
  std::vector<Stream> streams_;         // by member
  std::vector<Builder::FlowId> flows_;  // by sender, then by receiver
  std::vector<std::uint32_t> routes_;   // the top_k experts of each token in this round
};

}  // namespace

std::uint64_t ExpertsSpec::dispatch_bytes() const {
  if (!uses_fp8) return kDispatchHeaderBytes + kBf16Bytes * hidden;
  const std::uint64_t scales = (hidden + kFp8ValuesPerScale - 1) / kFp8ValuesPerScale;
  return kDispatchHeaderBytes + hidden + scales * kFp8ScaleBytes;
}

std::uint64_t ExpertsSpec::combine_bytes() const { return kBf16Bytes * hidden; }

void add_experts(Builder& builder, std::span<const std::uint32_t> ranks, const ExpertsSpec& spec) {
  ExpertExchange exchange(builder, ranks, spec);
  for (std::uint32_t round = 0; round < spec.repeat; ++round) exchange.add_round();
}

}  // namespace verbatim::workloads
