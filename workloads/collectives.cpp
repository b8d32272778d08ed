#include "workloads/collectives.hpp"

#include <algorithm>
#include <map>

namespace verbatim::workloads {
namespace {

// A channel is one ring, or one pair of trees, and carries an equal share of the buffer. A slice is the data
// of one put. Each algorithm aims for a number of slices, so that a rank can forward one slice while it waits
// for the next. The values below are a compromise: smaller slices can be forwarded sooner, but take more
// WQEs.
constexpr std::uint64_t kMinSliceBytes = 16 << 10;
constexpr std::uint64_t kMaxSliceBytes = 1 << 20;
constexpr std::uint64_t kSlicesPerRingHop = 4;
constexpr std::uint64_t kSlicesPerTree = 128;
constexpr std::uint64_t kBroadcastSlicesPerRank = 16;

std::uint64_t round_up_to_words(std::uint64_t bytes) {
  return (bytes + kWordBytes - 1) / kWordBytes * kWordBytes;
}

std::uint64_t choose_slice_bytes(const CollectiveOptions& options, std::uint64_t bytes,
                                 std::uint64_t target_slices) {
  if (options.slice_bytes != 0) return round_up_to_words(options.slice_bytes);
  return std::clamp(round_up_to_words(bytes / target_slices), kMinSliceBytes, kMaxSliceBytes);
}

// The nodes of the binary tree are numbered in in-order, so the odd nodes are leaves, and a node's lowest set
// bit gives its height. The root is node 0, which has one child.
std::size_t parent_in_tree(std::size_t node, std::size_t node_count) {
  const std::size_t lowest_bit = node & -node;
  const std::size_t parent_in_full_tree = (node ^ lowest_bit) | (lowest_bit << 1);
  return parent_in_full_tree < node_count ? parent_in_full_tree : node ^ lowest_bit;
}

}  // namespace

double bus_factor(Collective collective, std::size_t ranks) {
  if (collective == Collective::kBroadcast) return 1;
  const double remote_share = static_cast<double>(ranks - 1) / static_cast<double>(ranks);
  return collective == Collective::kAllReduce ? 2 * remote_share : remote_share;
}

std::uint64_t estimate_messages(Collective collective, const CollectiveOptions& options, std::uint64_t ranks,
                                std::uint64_t bytes) {
  if (options.algorithm == Algorithm::kSwitch) return ranks;
  const std::uint64_t channels = std::max(options.channels, 1U);
  // Counts the slices of a buffer that is first divided into `pieces`. No slice is smaller than a word.
  const auto count_slices = [&](std::uint64_t pieces, std::uint64_t target_slices) {
    const std::uint64_t piece_bytes = bytes / pieces + 1;
    const std::uint64_t per_piece = piece_bytes / choose_slice_bytes(options, piece_bytes, target_slices) + 1;
    return std::min(pieces * per_piece, bytes / kWordBytes + 1);
  };
  if (collective == Collective::kBroadcast)
    return ranks * count_slices(channels, kBroadcastSlicesPerRank * ranks);
  if (options.algorithm == Algorithm::kTree) return 2 * ranks * count_slices(2 * channels, kSlicesPerTree);
  const std::uint64_t laps = collective == Collective::kAllReduce ? 2 : 1;
  return laps * (ranks - 1) * count_slices(ranks * channels, kSlicesPerRingHop);
}

Communicator::Range Communicator::Range::piece(std::uint64_t index, std::uint64_t count) const {
  const std::uint64_t words = round_up_to_words(size()) / kWordBytes;
  const auto start_of = [&](std::uint64_t number) {
    return std::min(end, begin + words * number / count * kWordBytes);
  };
  return {start_of(index), start_of(index + 1)};
}

Communicator::Communicator(Builder& builder, std::vector<Stream> members, const CollectiveOptions& options)
    : builder_(builder), members_(std::move(members)), options_(options) {
  if (options.algorithm == Algorithm::kSwitch) {
    const std::uint8_t group = builder.add_switch_group();
    for (const Stream& member : members_)
      switch_flows_.push_back(builder.connect_to_switch(member.rank, group, options.window));
    return;
  }
  const Hosts hosts = group_by_host();
  std::size_t max_members_per_host = 0;
  for (const std::vector<Member>& host : hosts)
    max_members_per_host = std::max(max_members_per_host, host.size());
  const std::size_t channels = options.channels != 0 ? options.channels : max_members_per_host;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    if (options.algorithm == Algorithm::kRing) {
      add_ring(hosts, channel);
    } else {
      add_tree(hosts, channel, WhichTree::kFirst);
      add_tree(hosts, channel, WhichTree::kSecond);
    }
  }
}

Communicator::Hosts Communicator::group_by_host() const {
  Hosts hosts;
  std::map<std::uint32_t, std::size_t> host_of_domain;
  for (Member member = 0; member < members_.size(); ++member) {
    const auto [entry, is_new] =
        host_of_domain.try_emplace(builder_.nvlink_domain_of(rank_of(member)), hosts.size());
    if (is_new) hosts.emplace_back();
    hosts[entry->second].push_back(member);
  }
  return hosts;
}

Stream Communicator::add_channel_stream(Member member) {
  const Stream stream = builder_.add_stream(rank_of(member));
  channel_streams_.push_back({member, stream});
  return stream;
}

// Each channel rotates the order of a host's members, so that the channels leave the host through different
// NICs. In every second host the ring visits the members in reverse order. A hop between hosts then joins two
// NICs with the same number, which are on the same rail.
void Communicator::add_ring(const Hosts& hosts, std::size_t channel) {
  Ring& ring = rings_.emplace_back();
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    const std::size_t count = hosts[host].size();
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t position = host % 2 == 0 ? i : count - 1 - i;
      const Member member = hosts[host][(channel + position) % count];
      ring.push_back({.member = member, .stream = add_channel_stream(member), .to_next = 0});
    }
  }
  for (std::size_t i = 0; i < ring.size(); ++i)
    ring[i].to_next = builder_.connect(rank_of(ring[i].member), rank_of(ring[(i + 1) % ring.size()].member));
}

// The hosts form a binary tree, and the members of each host form a chain. The second tree is the first one
// mirrored or shifted, so that the leaves of one tree are the inner nodes of the other.
void Communicator::add_tree(const Hosts& hosts, std::size_t channel, WhichTree which) {
  Tree& tree = trees_.emplace_back();
  for (Member member = 0; member < members_.size(); ++member)
    tree.push_back({.up_stream = add_channel_stream(member), .down_stream = add_channel_stream(member)});
  const auto add_edge = [&](Member child, Member parent) {
    const TreeEdge edge{.up = builder_.connect(rank_of(child), rank_of(parent)),
                        .down = builder_.connect(rank_of(parent), rank_of(child)),
                        .child = child};
    tree[parent].children.push_back(edge);
    tree[child].parent = edge;
  };
  const std::size_t count = hosts.size();
  const auto host_at = [&](std::size_t node) -> const std::vector<Member>& {
    if (which == WhichTree::kFirst) return hosts[node];
    return hosts[count % 2 == 0 ? count - 1 - node : (node + 1) % count];
  };
  const auto chain_member = [&](std::size_t node, std::size_t depth) {
    return host_at(node)[(channel + depth) % host_at(node).size()];
  };
  for (std::size_t node = 0; node < count; ++node) {
    for (std::size_t depth = 1; depth < host_at(node).size(); ++depth)
      add_edge(chain_member(node, depth), chain_member(node, depth - 1));
    if (node > 0) add_edge(chain_member(node, 0), chain_member(parent_in_tree(node, count), 0));
  }
}

void Communicator::fork_channels() {
  for (const auto& [member, stream] : channel_streams_) builder_.wait_for_stream(stream, members_[member]);
}

void Communicator::join_channels() {
  for (const auto& [member, stream] : channel_streams_) builder_.wait_for_stream(members_[member], stream);
}

Communicator::Buffers Communicator::allocate(std::uint64_t bytes) {
  Buffers buffers;
  for (const Stream& member : members_) buffers.push_back(builder_.allocate(member.rank, bytes));
  return buffers;
}

PayloadPattern Communicator::fill_inputs(const Buffers& inputs, std::uint64_t bytes) {
  const PayloadPattern pattern = builder_.new_pattern();
  std::uint32_t total_factor = 0;
  for (Member member = 0; member < members_.size(); ++member) {
    const std::uint32_t factor = contributor_factor(rank_of(member));
    builder_.fill(rank_of(member), inputs[member], bytes, pattern.times(factor));
    total_factor += factor;
  }
  return pattern.times(total_factor);
}

std::vector<Communicator::Range> Communicator::split_into_slices(Range range,
                                                                 std::uint64_t target_slices) const {
  const std::uint64_t slice_bytes = choose_slice_bytes(options_, range.size(), target_slices);
  std::vector<Range> slices;
  for (std::uint64_t begin = range.begin; begin < range.end; begin += slice_bytes)
    slices.push_back({begin, std::min(begin + slice_bytes, range.end)});
  return slices;
}

// At each hop, a member forwards the chunk that it received at the previous hop. Partial sums go to a buffer
// of their own, so no byte is received twice, and a receiver never has to tell its sender that a buffer is
// free.
void Communicator::pass_around_rings(std::uint64_t bytes, const Buffers* inputs, const Buffers& outputs,
                                     std::size_t laps) {
  const std::size_t count = members_.size();
  const std::size_t total_hops = laps * (count - 1);
  const std::size_t reducing_hops = inputs != nullptr ? count - 1 : 0;
  const Buffers partial_sums = allocate(inputs != nullptr ? bytes : 0);
  const auto receive_buffer = [&](Member member, std::size_t hop) {
    return hop + 1 < reducing_hops ? partial_sums[member] : outputs[member];
  };
  // A reduction starts one position later in the ring, so that each chunk's sum ends up at its owner.
  const std::size_t first_distance = reducing_hops > 0 ? 1 : 0;

  for (std::size_t channel = 0; channel < rings_.size(); ++channel) {
    const Ring& ring = rings_[channel];
    for (std::size_t position = 0; position < count; ++position) {
      const RingNode& node = ring[position];
      const RingNode& previous = ring[(position + count - 1) % count];
      const RingNode& next = ring[(position + 1) % count];
      const std::uint64_t own_data = inputs != nullptr ? (*inputs)[node.member] : outputs[node.member];
      // The last turn of this loop only receives.
      for (std::size_t hop = 0; hop <= total_hops; ++hop) {
        const std::size_t distance_from_owner = (first_distance + hop) % count;
        const Member owner = ring[(position + count - distance_from_owner) % count].member;
        const Range chunk = Range{0, bytes}.piece(owner, count).piece(channel, rings_.size());
        const std::uint64_t source = hop == 0 ? own_data : receive_buffer(node.member, hop - 1);
        const std::uint64_t destination = receive_buffer(next.member, hop);
        for (const Range slice : split_into_slices(chunk, kSlicesPerRingHop)) {
          if (hop > 0) builder_.wait_for_next_signal(node.stream, previous.to_next);
          if (hop > 0 && hop <= reducing_hops)
            builder_.accumulate(node.stream, slice.transfer(own_data, source));
          if (hop < total_hops)
            builder_.put(node.stream, node.to_next, slice.transfer(source, destination), Signal::kAfterPut);
        }
      }
    }
  }
}

// On the way up, each member adds its children's sums to its own input. The root's total then goes back down,
// into the outputs.
void Communicator::all_reduce_on_tree(const Tree& tree, Range range, const Buffers& inputs,
                                      const Buffers& outputs) {
  // For each member, the buffer at its parent that receives its sum. It holds only `range`.
  Buffers buffer_at_parent(tree.size());
  for (Member member = 0; member < tree.size(); ++member) {
    for (const TreeEdge& edge : tree[member].children)
      buffer_at_parent[edge.child] = builder_.allocate(rank_of(member), range.size());
  }
  for (Member member = 0; member < tree.size(); ++member) {
    const TreeNode& node = tree[member];
    for (const Range slice : split_into_slices(range, kSlicesPerTree)) {
      const std::uint64_t own_sum = inputs[member] + slice.begin;
      const std::uint64_t offset_in_range = slice.begin - range.begin;
      for (const TreeEdge& edge : node.children) {
        const std::uint64_t child_sum = buffer_at_parent[edge.child] + offset_in_range;
        builder_.wait_for_next_signal(node.up_stream, edge.up);
        builder_.accumulate(node.up_stream, {.from = child_sum, .to = own_sum, .bytes = slice.size()});
      }
      if (node.parent) {
        const Transfer to_parent{
            .from = own_sum, .to = buffer_at_parent[member] + offset_in_range, .bytes = slice.size()};
        builder_.put(node.up_stream, node.parent->up, to_parent, Signal::kAfterPut);
        builder_.wait_for_next_signal(node.down_stream, node.parent->down);
      } else {
        builder_.copy(node.up_stream, slice.transfer(inputs[member], outputs[member]));
      }
      const Stream stream_with_total = node.parent ? node.down_stream : node.up_stream;
      for (const TreeEdge& edge : node.children) {
        builder_.put(stream_with_total, edge.down, slice.transfer(outputs[member], outputs[edge.child]),
                     Signal::kAfterPut);
      }
    }
  }
}

void Communicator::all_reduce(std::uint64_t bytes) {
  const Buffers inputs = allocate(bytes);
  const Buffers outputs = allocate(bytes);
  const PayloadPattern sum = fill_inputs(inputs, bytes);
  const Range buffer{0, bytes};
  fork_channels();
  // Only one of rings_, trees_ and switch_flows_ has entries.
  if (!rings_.empty()) pass_around_rings(bytes, &inputs, outputs, /*laps=*/2);
  for (std::size_t i = 0; i < trees_.size(); ++i)
    all_reduce_on_tree(trees_[i], buffer.piece(i, trees_.size()), inputs, outputs);
  for (Member member = 0; member < switch_flows_.size(); ++member) {
    builder_.switch_sum(members_[member], switch_flows_[member],
                        buffer.transfer(inputs[member], outputs[member]), options_.datagram_bytes);
  }
  join_channels();
  for (Member member = 0; member < members_.size(); ++member)
    builder_.check(rank_of(member), outputs[member], bytes, sum);
}

void Communicator::reduce_scatter(std::uint64_t bytes) {
  const Buffers inputs = allocate(bytes);
  const Buffers outputs = allocate(bytes);
  const PayloadPattern sum = fill_inputs(inputs, bytes);
  fork_channels();
  pass_around_rings(bytes, &inputs, outputs, /*laps=*/1);
  join_channels();
  for (Member member = 0; member < members_.size(); ++member) {
    const Range chunk = Range{0, bytes}.piece(member, members_.size());
    builder_.check(rank_of(member), outputs[member] + chunk.begin, chunk.size(),
                   sum.from_offset(chunk.begin));
  }
}

void Communicator::all_gather(std::uint64_t bytes) {
  const Buffers outputs = allocate(bytes);
  const PayloadPattern pattern = builder_.new_pattern();
  for (Member member = 0; member < members_.size(); ++member) {
    const Range chunk = Range{0, bytes}.piece(member, members_.size());
    builder_.fill(rank_of(member), outputs[member] + chunk.begin, chunk.size(),
                  pattern.from_offset(chunk.begin));
    builder_.check(rank_of(member), outputs[member], bytes, pattern);
  }
  fork_channels();
  pass_around_rings(bytes, /*inputs=*/nullptr, outputs, /*laps=*/1);
  join_channels();
}

// Each ring serves as a chain that starts at the root.
void Communicator::broadcast(std::uint64_t bytes) {
  constexpr Member kRoot = 0;
  const std::size_t count = members_.size();
  const Buffers buffers = allocate(bytes);
  const PayloadPattern pattern = builder_.new_pattern();
  builder_.fill(rank_of(kRoot), buffers[kRoot], bytes, pattern);
  fork_channels();
  for (std::size_t channel = 0; channel < rings_.size(); ++channel) {
    const Ring& ring = rings_[channel];
    const Range chunk = Range{0, bytes}.piece(channel, rings_.size());
    for (std::size_t position = 0; position < count; ++position) {
      const RingNode& node = ring[position];
      const RingNode& previous = ring[(position + count - 1) % count];
      const RingNode& next = ring[(position + 1) % count];
      for (const Range slice : split_into_slices(chunk, kBroadcastSlicesPerRank * count)) {
        if (node.member != kRoot) builder_.wait_for_next_signal(node.stream, previous.to_next);
        if (next.member == kRoot) continue;
        builder_.put(node.stream, node.to_next, slice.transfer(buffers[node.member], buffers[next.member]),
                     Signal::kAfterPut);
      }
    }
  }
  join_channels();
  for (Member member = 1; member < count; ++member)
    builder_.check(rank_of(member), buffers[member], bytes, pattern);
}

}  // namespace verbatim::workloads
