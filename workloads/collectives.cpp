#include "workloads/collectives.hpp"

#include <algorithm>
#include <map>

namespace verbatim::workloads {
namespace {

constexpr std::uint64_t kSmallestSlice = 16 << 10;
constexpr std::uint64_t kLargestSlice = 1 << 20;
// Slices to a step of a ring, so that one is on the wire while the next is awaited.
constexpr std::uint64_t kRingSlices = 4;
constexpr std::uint64_t kTreeSlices = 128;
constexpr std::uint64_t kChainSlicesPerRank = 16;

std::uint64_t slice_of(const CollectiveOptions& options, std::uint64_t bytes, std::uint64_t wanted) {
  return (options.slice != 0 ? options.slice + 7
                             : std::clamp(bytes / wanted + 7, kSmallestSlice, kLargestSlice)) /
         8 * 8;
}

// Nodes are numbered in order, so the odd ones are leaves. The root is 0, and has one child.
std::size_t parent_in_tree(std::size_t node, std::size_t nodes) {
  const std::size_t bit = node & -node;
  const std::size_t above = (node ^ bit) | bit << 1;
  return above < nodes ? above : node ^ bit;
}

}  // namespace

double bus_factor(Collective collective, std::size_t ranks) {
  const double others = static_cast<double>(ranks - 1) / static_cast<double>(ranks);
  if (collective == Collective::kBroadcast) return 1;
  return collective == Collective::kAllReduce ? 2 * others : others;
}

std::uint64_t estimate_messages(Collective collective, const CollectiveOptions& options, std::uint64_t ranks,
                                std::uint64_t bytes) {
  if (options.algorithm == Algorithm::kSwitch) return ranks;
  const std::uint64_t channels = std::max(options.channels, 1U);
  const auto count = [&](std::uint64_t pieces, std::uint64_t wanted) {
    const std::uint64_t piece = bytes / pieces + 1;
    return std::min(pieces * (piece / slice_of(options, piece, wanted) + 1), bytes / 8 + 1);
  };
  if (collective == Collective::kBroadcast) return ranks * count(channels, kChainSlicesPerRank * ranks);
  if (options.algorithm == Algorithm::kTree) return 2 * ranks * count(2 * channels, kTreeSlices);
  return (collective == Collective::kAllReduce ? 2 : 1) * (ranks - 1) * count(ranks * channels, kRingSlices);
}

// It is cut between words.
Communicator::Range Communicator::Range::share(std::uint64_t index, std::uint64_t count) const {
  const std::uint64_t words = (size() + 7) / 8;
  const auto cut = [&](std::uint64_t at) { return std::min(end, begin + words * at / count * 8); };
  return {cut(index), cut(index + 1)};
}

Communicator::Communicator(Builder& builder, std::vector<Stream> members, const CollectiveOptions& options)
    : builder_(builder), members_(std::move(members)), options_(options) {
  if (options.algorithm == Algorithm::kSwitch) {
    const std::uint8_t group = builder.add_switch_group();
    for (const Stream& member : members_)
      to_switch_.push_back(builder.join_switch(member.rank, group, options.window));
    return;
  }
  std::vector<std::vector<Member>> hosts;
  std::map<std::uint32_t, std::size_t> places;
  std::size_t most = 0;
  for (Member member = 0; member < members_.size(); ++member) {
    const auto [place, added] = places.try_emplace(builder.host_of(rank(member)), hosts.size());
    if (added) hosts.emplace_back();
    hosts[place->second].push_back(member);
    most = std::max(most, hosts[place->second].size());
  }
  for (std::size_t channel = 0; channel < (options.channels != 0 ? options.channels : most); ++channel) {
    if (options.algorithm == Algorithm::kRing) {
      add_ring(hosts, channel);
    } else {
      for (const bool second : {false, true}) add_tree(hosts, channel, second);
    }
  }
}

Stream Communicator::add_stream(Member member) {
  return streams_.emplace_back(member, builder_.add_stream(rank(member))).second;
}

// Each channel leaves a host by another NIC. Every other host is crossed backwards, so that rings stay on a
// rail.
void Communicator::add_ring(const std::vector<std::vector<Member>>& hosts, std::size_t channel) {
  Ring& ring = rings_.emplace_back();
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    const std::size_t count = hosts[host].size();
    for (std::size_t at = 0; at < count; ++at) {
      const Member member = hosts[host][(channel + (host % 2 == 0 ? at : count - 1 - at)) % count];
      ring.push_back({member, add_stream(member), 0});
    }
  }
  for (std::size_t at = 0; at < ring.size(); ++at)
    ring[at].onward = builder_.connect(rank(ring[at].member), rank(ring[(at + 1) % ring.size()].member));
}

// A tree of hosts, and a chain inside each. The leaves of the first tree are the inner nodes of the second.
void Communicator::add_tree(const std::vector<std::vector<Member>>& hosts, std::size_t channel, bool second) {
  Tree& tree = trees_.emplace_back();
  for (Member member = 0; member < members_.size(); ++member)
    tree.push_back({add_stream(member), add_stream(member)});
  const auto attach = [&](Member child, Member parent) {
    tree[child].parent = tree[parent].children.emplace_back(Edge{
        builder_.connect(rank(child), rank(parent)), builder_.connect(rank(parent), rank(child)), child});
  };
  const std::size_t count = hosts.size();
  const auto member_at = [&](std::size_t node, std::size_t depth) {
    const std::size_t moved = count % 2 == 0 ? count - 1 - node : (node + 1) % count;
    const std::vector<Member>& host = hosts[second ? moved : node];
    return host[(channel + depth) % host.size()];
  };
  for (std::size_t node = 0; node < count; ++node) {
    for (std::size_t depth = 1; member_at(node, depth) != member_at(node, 0); ++depth)
      attach(member_at(node, depth), member_at(node, depth - 1));
    if (node > 0) attach(member_at(node, 0), member_at(parent_in_tree(node, count), 0));
  }
}

void Communicator::fork() {
  for (const auto& [member, stream] : streams_) builder_.order(members_[member], stream);
}

void Communicator::join() {
  for (const auto& [member, stream] : streams_) builder_.order(stream, members_[member]);
}

Communicator::Buffers Communicator::allocate(std::uint64_t bytes) {
  Buffers buffers;
  for (const Stream& member : members_) buffers.push_back(builder_.allocate(member.rank, bytes));
  return buffers;
}

// Returns their sum.
Pattern Communicator::fill_terms(const Buffers& inputs, std::uint64_t bytes) {
  const Pattern pattern = builder_.add_pattern();
  std::uint32_t total = 0;
  for (Member member = 0; member < members_.size(); ++member) {
    builder_.fill(rank(member), inputs[member], bytes, pattern.times(weight_of(rank(member))));
    total += weight_of(rank(member));
  }
  return pattern.times(total);
}

std::vector<Communicator::Range> Communicator::slices(Range range, std::uint64_t wanted) const {
  const std::uint64_t slice = slice_of(options_, range.size(), wanted);
  std::vector<Range> result;
  for (std::uint64_t at = range.begin; at < range.end; at += slice)
    result.push_back({at, std::min(at + slice, range.end)});
  return result;
}

// At hop h a station sends the chunk that it received at hop h - 1. No place is written twice, so nobody has
// to say that a buffer is free.
void Communicator::circulate(std::uint64_t bytes, const Buffers* inputs, const Buffers& outputs,
                             std::size_t laps) {
  const std::size_t count = members_.size();
  const std::size_t adding = inputs != nullptr ? count - 1 : 0;
  const Buffers partial = allocate(inputs != nullptr ? bytes : 0);
  const auto landing = [&](Member member, std::size_t hop) {
    return (hop + 1 < adding ? partial : outputs)[member];
  };
  for (std::size_t channel = 0; channel < rings_.size(); ++channel) {
    const Ring& ring = rings_[channel];
    for (std::size_t at = 0; at < count; ++at) {
      const auto [member, stream, onward] = ring[at];
      const std::uint64_t first = inputs != nullptr ? (*inputs)[member] : outputs[member];
      for (std::size_t hop = 0; hop <= laps * (count - 1); ++hop) {
        const Member owner = ring[(at + 3 * count - hop - (adding > 0 ? 1 : 0)) % count].member;
        const std::uint64_t source = hop == 0 ? first : landing(member, hop - 1);
        for (const Range slice :
             slices(Range{0, bytes}.share(owner, count).share(channel, rings_.size()), kRingSlices)) {
          if (hop > 0) builder_.wait(stream, ring[(at + count - 1) % count].onward);
          if (hop > 0 && hop <= adding)
            builder_.add(stream, {first + slice.begin, source + slice.begin, slice.size()});
          if (hop == laps * (count - 1)) continue;
          builder_.put(
              stream, onward,
              {source + slice.begin, landing(ring[(at + 1) % count].member, hop) + slice.begin, slice.size()},
              true);
        }
      }
    }
  }
}

// Sums go up in the inputs' place, and the total comes down.
void Communicator::reduce_over(const Tree& tree, Range range, const Buffers& inputs, const Buffers& outputs) {
  Buffers at_parent(tree.size());
  for (Member member = 0; member < tree.size(); ++member) {
    for (const Edge& edge : tree[member].children)
      at_parent[edge.child] = builder_.allocate(rank(member), range.size());
  }
  for (Member member = 0; member < tree.size(); ++member) {
    const Node& node = tree[member];
    for (const Range slice : slices(range, kTreeSlices)) {
      const std::uint64_t own = inputs[member] + slice.begin;
      const std::uint64_t total = outputs[member] + slice.begin;
      for (const Edge& edge : node.children) {
        builder_.wait(node.upward, edge.up);
        builder_.add(node.upward, {at_parent[edge.child] + slice.begin - range.begin, own, slice.size()});
      }
      if (node.parent) {
        builder_.put(node.upward, node.parent->up,
                     {own, at_parent[member] + slice.begin - range.begin, slice.size()}, true);
        builder_.wait(node.downward, node.parent->down);
      } else {
        builder_.copy(node.upward, {own, total, slice.size()});
      }
      for (const Edge& edge : node.children) {
        builder_.put(node.parent ? node.downward : node.upward, edge.down,
                     {total, outputs[edge.child] + slice.begin, slice.size()}, true);
      }
    }
  }
}

void Communicator::all_reduce(std::uint64_t bytes) {
  const Buffers inputs = allocate(bytes);
  const Buffers outputs = allocate(bytes);
  const Pattern sum = fill_terms(inputs, bytes);
  fork();
  if (!rings_.empty()) circulate(bytes, &inputs, outputs, 2);
  for (std::size_t at = 0; at < trees_.size(); ++at)
    reduce_over(trees_[at], Range{0, bytes}.share(at, trees_.size()), inputs, outputs);
  for (Member member = 0; member < to_switch_.size(); ++member)
    builder_.switch_sum(members_[member], to_switch_[member], {inputs[member], outputs[member], bytes},
                        options_.datagram);
  join();
  for (Member member = 0; member < members_.size(); ++member)
    builder_.expect(rank(member), outputs[member], bytes, sum);
}

void Communicator::reduce_scatter(std::uint64_t bytes) {
  const Buffers inputs = allocate(bytes);
  const Buffers outputs = allocate(bytes);
  const Pattern sum = fill_terms(inputs, bytes);
  fork();
  circulate(bytes, &inputs, outputs, 1);
  join();
  for (Member member = 0; member < members_.size(); ++member) {
    const Range chunk = Range{0, bytes}.share(member, members_.size());
    builder_.expect(rank(member), outputs[member] + chunk.begin, chunk.size(), sum.at(chunk.begin));
  }
}

void Communicator::all_gather(std::uint64_t bytes) {
  const Buffers outputs = allocate(bytes);
  const Pattern pattern = builder_.add_pattern();
  for (Member member = 0; member < members_.size(); ++member) {
    const Range chunk = Range{0, bytes}.share(member, members_.size());
    builder_.fill(rank(member), outputs[member] + chunk.begin, chunk.size(), pattern.at(chunk.begin));
    builder_.expect(rank(member), outputs[member], bytes, pattern);
  }
  fork();
  circulate(bytes, nullptr, outputs, 1);
  join();
}

void Communicator::broadcast(std::uint64_t bytes) {
  const std::size_t count = members_.size();
  const Buffers buffers = allocate(bytes);
  const Pattern pattern = builder_.add_pattern();
  builder_.fill(rank(0), buffers[0], bytes, pattern);
  fork();
  for (std::size_t channel = 0; channel < rings_.size(); ++channel) {
    const Ring& ring = rings_[channel];
    for (std::size_t at = 0; at < count; ++at) {
      const auto [member, stream, onward] = ring[at];
      const Member next = ring[(at + 1) % count].member;
      for (const Range slice :
           slices(Range{0, bytes}.share(channel, rings_.size()), kChainSlicesPerRank * count)) {
        if (member != 0) builder_.wait(stream, ring[(at + count - 1) % count].onward);
        if (next != 0)
          builder_.put(stream, onward,
                       {buffers[member] + slice.begin, buffers[next] + slice.begin, slice.size()}, true);
      }
    }
  }
  join();
  for (Member member = 1; member < count; ++member)
    builder_.expect(rank(member), buffers[member], bytes, pattern);
}

}  // namespace verbatim::workloads
