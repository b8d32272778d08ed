// Writes collective operations into the ranks' plans, with the algorithms that NCCL uses: rings, a double
// binary tree (Sanders, Speck and Träff, 2009), or reduction in the switches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

enum class Collective : std::uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kAllToAll };
enum class Algorithm : std::uint8_t { kRing, kTree, kSwitch };

// Bus bandwidth divided by algorithm bandwidth, as nccl-tests defines it in doc/PERFORMANCE.md.
double bus_factor(Collective collective, std::size_t ranks);

struct CollectiveOptions {
  Algorithm algorithm = Algorithm::kRing;  // only an all-reduce can use a tree or the switches
  // The number of rings, or of pairs of trees. 0 means one for each GPU of a host.
  std::uint32_t channels = 0;
  std::uint64_t slice_bytes = 0;     // the size of one put; 0 chooses it from the size of the collective
  std::uint32_t datagram_bytes = 0;  // for Algorithm::kSwitch: the size of one datagram
  std::uint16_t window = 0;          // for Algorithm::kSwitch: the maximum number of datagrams in flight
};

// A lower estimate of the number of messages in one collective. The true number is at most a few times
// larger.
std::uint64_t estimate_messages(Collective collective, const CollectiveOptions& options, std::uint64_t ranks,
                                std::uint64_t bytes);

// A group of ranks, called members, with the flows and streams that connect them. Its collectives run one
// after another, and share those flows and streams.
class Communicator {
 public:
  // `members` holds one stream for each rank. As in NCCL, a collective is ordered on that stream: it starts
  // after the stream's earlier steps, and the stream's later steps wait for it.
  Communicator(Builder& builder, std::vector<Stream> members, const CollectiveOptions& options);

  // `bytes` is the size of the whole buffer, as nccl-tests counts it: the output of an all-gather, and the
  // input of the other collectives.
  void all_reduce(std::uint64_t bytes);
  void all_gather(std::uint64_t bytes);
  void reduce_scatter(std::uint64_t bytes);
  // The first member is the root.
  void broadcast(std::uint64_t bytes);

 private:
  using Member = std::size_t;                      // an index into `members_`
  using Buffers = std::vector<std::uint64_t>;      // for each member, an offset in its payload memory
  using Hosts = std::vector<std::vector<Member>>;  // the members, grouped by NVLink domain

  // A range of bytes within a collective's buffer.
  struct Range {
    std::uint64_t begin;
    std::uint64_t end;
    std::uint64_t size() const { return end - begin; }
    // Divides the range into `count` nearly equal pieces at word boundaries, and returns piece `index`.
    Range piece(std::uint64_t index, std::uint64_t count) const;
    // The transfer of this range from the buffer that starts at `from` to the buffer that starts at `to`.
    Transfer transfer(std::uint64_t from, std::uint64_t to) const {
      return {from + begin, to + begin, size()};
    }
  };
  struct RingNode {
    Member member;
    Stream stream;
    Builder::FlowId to_next;
  };
  using Ring = std::vector<RingNode>;  // in ring order
  struct TreeEdge {
    Builder::FlowId up;
    Builder::FlowId down;
    Member child;
  };
  struct TreeNode {
    Stream up_stream;
    Stream down_stream;
    std::vector<TreeEdge> children{};
    std::optional<TreeEdge> parent{};
  };
  using Tree = std::vector<TreeNode>;  // by member
  enum class WhichTree : std::uint8_t { kFirst, kSecond };
  // A stream on which a member serves one ring or tree.
  struct ChannelStream {
    Member member;
    Stream stream;
  };

  std::uint32_t rank_of(Member member) const { return members_[member].rank; }
  Hosts group_by_host() const;
  Stream add_channel_stream(Member member);
  void add_ring(const Hosts& hosts, std::size_t channel);
  void add_tree(const Hosts& hosts, std::size_t channel, WhichTree which);
  // Makes the channel streams wait for the members' streams, at the start of a collective.
  void fork_channels();
  // Makes the members' streams wait for the channel streams, at the end of a collective.
  void join_channels();
  Buffers allocate(std::uint64_t bytes);
  // Fills each member's input with a different pattern, and returns the pattern of their sum.
  PayloadPattern fill_inputs(const Buffers& inputs, std::uint64_t bytes);
  std::vector<Range> split_into_slices(Range range, std::uint64_t target_slices) const;
  // Passes each member's chunk of the buffer around the rings, `laps` times. If `inputs` is not null, the
  // first lap adds up the inputs (a reduce-scatter). Any other lap only copies (an all-gather).
  void pass_around_rings(std::uint64_t bytes, const Buffers* inputs, const Buffers& outputs,
                         std::size_t laps);
  void all_reduce_on_tree(const Tree& tree, Range range, const Buffers& inputs, const Buffers& outputs);

  Builder& builder_;
  std::vector<Stream> members_;
  CollectiveOptions options_;
  std::vector<Ring> rings_;
  std::vector<Tree> trees_;
  std::vector<Builder::FlowId> switch_flows_;  // by member
  std::vector<ChannelStream> channel_streams_;
};

}  // namespace verbatim::workloads
