#include "workloads/experts.hpp"

#include <algorithm>
#include <numeric>

#include "workloads/draws.hpp"

namespace verbatim::workloads {
namespace {

// Draws the experts of a token, without replacement.
class Router {
 public:
  explicit Router(const Experts& spec) : draws_(spec.seed), by_popularity_(spec.experts), top_k_(spec.top_k) {
    std::iota(by_popularity_.begin(), by_popularity_.end(), 0);
    draws_.shuffle(by_popularity_);
    for (std::uint32_t place = 1; place <= spec.experts; ++place)
      weights_.push_back(std::pow(place, -spec.skew));
    std::partial_sum(weights_.begin(), weights_.end(), std::back_inserter(sums_));
  }

  // Each draw is over the weight that is left, and steps over the places that are taken.
  void route(std::vector<std::uint32_t>& experts) {
    std::vector<std::size_t> taken;  // sorted
    for (double left = sums_.back(); taken.size() < top_k_;) {
      double point = draws_.fraction() * left;
      for (const std::size_t place : taken)
        point += point >= sums_[place] - weights_[place] ? weights_[place] : 0;
      auto place =
          static_cast<std::size_t>(std::ranges::upper_bound(sums_, point) - sums_.begin()) % sums_.size();
      while (std::ranges::binary_search(taken, place)) place = (place + 1) % sums_.size();  // by rounding
      taken.insert(std::ranges::upper_bound(taken, place), place);
      left -= weights_[place];
      experts.push_back(by_popularity_[place]);
    }
  }

 private:
  Draws draws_;
  std::vector<std::uint32_t> by_popularity_;
  std::uint32_t top_k_;
  std::vector<double> weights_;
  std::vector<double> sums_;
};

class Exchange {
 public:
  Exchange(Builder& builder, std::span<const std::uint32_t> ranks, const Experts& spec)
      : builder_(builder), spec_(spec), router_(spec), count_(ranks.size()), flows_(count_ * count_) {
    for (const std::uint32_t rank : ranks) streams_.push_back(builder.main_stream(rank));
    for_each_pair([&](std::size_t from, std::size_t to) {
      flows_[from * count_ + to] = builder.connect(ranks[from], ranks[to]);
    });
  }

  void run() {
    routes_.clear();
    for (std::size_t token = 0; token < count_ * spec_.tokens; ++token) router_.route(routes_);
    if (spec_.dispatch) dispatch();
    for (const Stream stream : streams_) builder_.compute(stream, spec_.compute_ns);
    if (spec_.combine) combine();
  }

 private:
  // Each rank begins with the one after it.
  template <class Visit>
  void for_each_pair(Visit visit) const {
    for (std::size_t from = 0; from < count_; ++from) {
      for (std::size_t step = 1; step < count_; ++step) visit(from, (from + step) % count_);
    }
  }

  std::size_t home_of(std::uint32_t expert) const { return expert * count_ / spec_.experts; }
  std::span<const std::uint32_t> experts_of(std::size_t token) const {
    return std::span(routes_).subspan(token * spec_.top_k, spec_.top_k);
  }

  // Returns where the bytes land.
  std::uint64_t send(std::size_t from, std::size_t to, std::uint64_t source, std::uint64_t bytes) {
    const Transfer transfer{source, builder_.allocate(streams_[to].rank, bytes), bytes};
    from == to ? builder_.copy(streams_[from], transfer)
               : builder_.put(streams_[from], flows_[from * count_ + to], transfer, false);
    return transfer.to;
  }

  std::uint64_t prepare(std::size_t member, std::uint64_t bytes, Pattern pattern) {
    const std::uint64_t place = builder_.allocate(streams_[member].rank, bytes);
    builder_.fill(streams_[member].rank, place, bytes, pattern);
    return place;
  }

  void meet() {
    for_each_pair([&](std::size_t from, std::size_t to) {
      builder_.signal(streams_[from], flows_[from * count_ + to]);
    });
    for_each_pair(
        [&](std::size_t from, std::size_t to) { builder_.wait(streams_[to], flows_[from * count_ + to]); });
  }

  void dispatch() {
    const std::uint64_t bytes = spec_.dispatch_bytes();
    for (std::size_t token = 0; token < count_ * spec_.tokens; ++token) {
      const std::size_t owner = token / spec_.tokens;
      const Pattern pattern = builder_.add_pattern();
      const std::uint64_t source = prepare(owner, bytes, pattern);
      for (const std::uint32_t expert : experts_of(token))
        builder_.expect(streams_[home_of(expert)].rank, send(owner, home_of(expert), source, bytes), bytes,
                        pattern);
    }
    meet();
  }

  // The experts' answers are made up beforehand. Each token's owner adds up its own.
  void combine() {
    const std::uint64_t bytes = spec_.combine_bytes();
    std::vector<std::pair<std::size_t, Transfer>> additions;
    for (std::size_t turn = 0; turn < count_ * spec_.tokens; ++turn) {
      const std::size_t owner = turn % count_;
      const Pattern pattern = builder_.add_pattern();
      const std::uint64_t sum = builder_.allocate(streams_[owner].rank, bytes);
      std::uint32_t total = 0;
      for (const std::uint32_t expert : experts_of(owner * spec_.tokens + turn / count_)) {
        const std::uint64_t answer = prepare(home_of(expert), bytes, pattern.times(weight_of(expert)));
        additions.emplace_back(owner, Transfer{send(home_of(expert), owner, answer, bytes), sum, bytes});
        total += weight_of(expert);
      }
      builder_.expect(streams_[owner].rank, sum, bytes, pattern.times(total));
    }
    meet();
    for (const auto& [owner, addition] : additions) builder_.add(streams_[owner], addition);
  }

  Builder& builder_;
  const Experts& spec_;
  Router router_;
  std::size_t count_;
  std::vector<Stream> streams_;
  std::vector<Builder::FlowId> flows_;  // by sender and receiver
  std::vector<std::uint32_t> routes_;   // by owner, token and choice
};

}  // namespace

void add_experts(Builder& builder, std::span<const std::uint32_t> ranks, const Experts& spec) {
  Exchange exchange(builder, ranks, spec);
  for (std::uint32_t round = 0; round < spec.repeat; ++round) exchange.run();
}

}  // namespace verbatim::workloads
