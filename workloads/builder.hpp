// Writes the plans of a run's workloads, one workload after another.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "workloads/payload.hpp"
#include "workloads/traffic.hpp"

namespace verbatim::workloads {

// What all workloads have in common.
struct Setting {
  std::uint32_t workload = 0;
  std::vector<std::uint32_t> after{};  // each rank first ends its part of these
  bool awaited = false;                // by a later one
  std::uint64_t start_ns = 0;          // these two are not for plain flows, which have their own
  std::uint8_t priority = 3;
  std::uint32_t nvlink_ranks = 1;  // so many in a row reach each other without a NIC
};

struct Stream {
  std::uint32_t rank;
  std::uint32_t lane;
};

// Bytes at the source and at the destination of a flow, or at two places of one rank.
struct Transfer {
  std::uint64_t from;
  std::uint64_t to;
  std::uint64_t bytes;
};

class Builder {
 public:
  using FlowId = std::uint32_t;

  // Without a `payload`, the steps that only touch memory are left out.
  explicit Builder(bool payload) : payload_(payload) {}

  void begin(Setting setting);
  void end();
  Traffic finish() &&;

  void add_plain(std::span<const Flow> flows);

  // The rank's part of the workload lasts as long as this stream.
  Stream main_stream(std::uint32_t rank);
  Stream add_stream(std::uint32_t rank);
  // What `later` does from here on follows what `earlier` has been given so far.
  void order(Stream earlier, Stream later);
  std::uint32_t host_of(std::uint32_t rank) const { return rank / setting_.nvlink_ranks; }

  FlowId connect(std::uint32_t source, std::uint32_t destination);
  FlowId connect(Flow flow);
  // At most `window` datagrams of the rank are under way.
  FlowId join_switch(std::uint32_t rank, std::uint8_t group, std::uint16_t window);
  std::uint8_t add_switch_group() { return groups_++; }

  void put(Stream stream, FlowId flow, Transfer transfer, bool signal);
  // A put between buffers of its own, which are filled and checked.
  void send(Stream stream, FlowId flow, std::uint64_t bytes, bool signal);
  void signal(Stream stream, FlowId flow);
  // For one more signal than the last wait on this flow, or for so many in all.
  void wait(Stream stream, FlowId flow) { wait(stream, flow, ++links_[flow].awaited); }
  void wait(Stream stream, FlowId flow, std::uint64_t signals);
  // For all that the flow has been given so far, or for so many WQEs.
  void flush(Stream stream, FlowId flow) { flush(stream, flow, traffic_.flows[flow].wqes); }
  void flush(Stream stream, FlowId flow, std::uint64_t wqes);
  void switch_sum(Stream stream, FlowId flow, Transfer transfer, std::uint32_t datagram);
  void compute(Stream stream, std::uint64_t time_ns);
  void delay(Stream stream, std::uint64_t since_start_ns);

  // These three serve replays, on model ranks. A watched put counts as a signal.
  void put_watched(Stream stream, FlowId flow, std::uint64_t bytes);
  void get(Stream stream, FlowId flow, std::uint64_t bytes);
  void atomic(Stream stream, FlowId flow);

  std::uint64_t allocate(std::uint32_t rank, std::uint64_t bytes);
  Pattern add_pattern() { return {patterns_++ << 40}; }
  void fill(std::uint32_t rank, std::uint64_t at, std::uint64_t bytes, Pattern pattern);
  // It is checked when the rank has nothing else left to do, so that checking costs no workload any time.
  void expect(std::uint32_t rank, std::uint64_t at, std::uint64_t bytes, Pattern pattern);
  void add(Stream stream, Transfer transfer);
  void copy(Stream stream, Transfer transfer);

 private:
  struct Draft {
    Plan plan;
    std::vector<std::vector<Step>> lanes;
    std::map<std::uint32_t, Stream> mains;  // by workload
    std::vector<Step> arrivals;
    std::vector<Step> checks;
  };
  struct Link {
    std::uint32_t sending_end;
    std::uint32_t receiving_end;
    std::uint32_t awaited = 0;
  };

  void append(Stream stream, const Step& step) { drafts_[stream.rank].lanes[stream.lane].push_back(step); }
  void post(Stream stream, FlowId flow, Step::Kind kind, Transfer transfer);
  std::uint32_t add_check(std::uint32_t rank, std::uint64_t bytes, std::optional<FlowId> flow);
  void add_closing_lane(std::uint32_t rank, Draft& draft);

  bool payload_;
  Setting setting_;
  bool timed_ = true;  // whether this workload has parts
  Traffic traffic_;
  std::map<std::uint32_t, Draft> drafts_;
  std::vector<Link> links_;  // by flow
  std::size_t first_part_ = 0;
  std::uint64_t patterns_ = 0;
  std::uint8_t groups_ = 0;
};

}  // namespace verbatim::workloads
