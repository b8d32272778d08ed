// Collectives in the manner of NCCL: rings, a double binary tree (Sanders, Speck and Träff, 2009), or the
// switches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

enum class Collective : std::uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kAllToAll };
enum class Algorithm : std::uint8_t { kRing, kTree, kSwitch };

// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it in doc/PERFORMANCE.md.
double bus_factor(Collective collective, std::size_t ranks);

struct CollectiveOptions {
  Algorithm algorithm = Algorithm::kRing;  // only an all-reduce has the others
  std::uint32_t channels = 0;              // rings, or pairs of trees. 0 is one for each GPU of a host
  std::uint64_t slice = 0;                 // the bytes of one put. 0 chooses by size
  std::uint32_t datagram = 0;              // these two under kSwitch
  std::uint16_t window = 0;
};

// So many messages at least does one collective take, and at most a few times more.
std::uint64_t estimate_messages(Collective collective, const CollectiveOptions& options, std::uint64_t ranks,
                                std::uint64_t bytes);

// The flows and streams among some ranks, which their collectives use one after another.
class Communicator {
 public:
  // Each collective follows what its member's stream has been given, and that stream then waits for it.
  Communicator(Builder& builder, std::vector<Stream> members, const CollectiveOptions& options);

  // `bytes` is the whole buffer, as nccl-tests counts it: the output of an all-gather, and the input of the
  // rest.
  void all_reduce(std::uint64_t bytes);
  void all_gather(std::uint64_t bytes);
  void reduce_scatter(std::uint64_t bytes);
  // From the first member.
  void broadcast(std::uint64_t bytes);

 private:
  using Member = std::size_t;
  using Buffers = std::vector<std::uint64_t>;  // by member
  struct Range {
    std::uint64_t begin;
    std::uint64_t end;
    std::uint64_t size() const { return end - begin; }
    Range share(std::uint64_t index, std::uint64_t count) const;
  };
  struct Station {
    Member member;
    Stream stream;
    Builder::FlowId onward;
  };
  using Ring = std::vector<Station>;
  struct Edge {
    Builder::FlowId up;
    Builder::FlowId down;
    std::size_t child;
  };
  struct Node {
    Stream upward;
    Stream downward;
    std::vector<Edge> children{};
    std::optional<Edge> parent{};
  };
  using Tree = std::vector<Node>;  // by member

  std::uint32_t rank(Member member) const { return members_[member].rank; }
  Stream add_stream(Member member);
  void add_ring(const std::vector<std::vector<Member>>& hosts, std::size_t channel);
  void add_tree(const std::vector<std::vector<Member>>& hosts, std::size_t channel, bool second);
  void fork();
  void join();
  Buffers allocate(std::uint64_t bytes);
  Pattern fill_terms(const Buffers& inputs, std::uint64_t bytes);
  std::vector<Range> slices(Range range, std::uint64_t wanted) const;
  // Passes each member's chunk `laps` times round the rings. With `inputs`, the first lap adds them up.
  void circulate(std::uint64_t bytes, const Buffers* inputs, const Buffers& outputs, std::size_t laps);
  void reduce_over(const Tree& tree, Range range, const Buffers& inputs, const Buffers& outputs);

  Builder& builder_;
  std::vector<Stream> members_;
  CollectiveOptions options_;
  std::vector<Ring> rings_;
  std::vector<Tree> trees_;
  std::vector<Builder::FlowId> to_switch_;
  std::vector<std::pair<Member, Stream>> streams_;
};

}  // namespace verbatim::workloads
