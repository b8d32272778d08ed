// A plan is what one rank does. Its lanes run side by side, as a GPU's streams do, and each takes its steps
// in order.
#pragma once

#include <cstdint>
#include <vector>

#include "workloads/flow.hpp"

namespace verbatim::workloads {

// `from` and `to` are offsets into the memory of this rank, or of the peer.
struct Step {
  enum class Kind : std::uint8_t {
    kDelay,    // until `amount` ns after the lane's origin, which is at first the start of the run
    kRebase,   // makes now that origin
    kCompute,  // for `amount` ns
    kAwait,    // until the lane `index` has taken `amount` steps
    kBegin,    // these two note the time of the part `index`
    kEnd,

    // On the end `index` of a flow. Transfers are of `amount` bytes.
    kPut,
    kPutSignal,
    kSignal,
    kGet,
    kAtomic,     // one that nobody waits for
    kSwitchSum,  // in datagrams of `factor` bytes
    kWait,       // until `amount` signals have come
    kFlush,      // until `amount` WQEs have completed
    kArrival,    // the same two for all of a flow. Neighbours may end in any order. An arrival may be a check
                 // too
    kDeparture,

    // On `amount` bytes of real memory. `from` and `factor` of the last two are a Pattern.
    kAdd,
    kCopy,
    kFill,
    kCheck,
  };
  Kind kind;
  std::uint32_t index = 0;
  std::uint64_t amount = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint32_t factor = 1;
  std::uint32_t check = 0;  // of kCheck and kArrival
};
inline constexpr std::uint32_t kNoCheck = UINT32_MAX;

struct End {
  std::uint32_t flow;
  bool sends;
};

struct Lane {
  std::uint32_t first;  // these three index the plan's steps
  std::uint32_t next;
  std::uint32_t end;
  bool working = false;  // the executor's caller has its step
  std::uint64_t origin_ns = 0;
  std::uint64_t ready_ns = 0;  // when its computing ends; 0 if it is not at that
};

struct Plan {
  std::vector<End> ends;
  std::vector<Step> steps;
  std::vector<Lane> lanes;
  std::vector<Step> fills;  // before the start
  std::uint64_t bytes = 0;  // of memory
};

// What the ranks tell of a run. Times count from the rank's start.
struct FlowOutcome {
  std::uint32_t qp = 0;  // the sender's
  bool departed = false;
  bool arrived = false;
  std::uint8_t syndrome = 0;  // on hardware, that of its first error CQE
  std::uint64_t began_ns = 0;
  std::uint64_t ended_ns = 0;  // of a flow that has no completions, and on hardware of any
};
struct PartOutcome {
  std::uint64_t began_ns = 0;
  std::uint64_t ended_ns = 0;
  bool ended = false;
};
struct CheckOutcome {
  std::uint64_t wrong_bytes = 0;
  bool done = false;
};
struct Outcomes {
  FlowOutcome* flows = nullptr;
  PartOutcome* parts = nullptr;
  CheckOutcome* checks = nullptr;
};

// A model rank learns of a put that ends at the top of its flow's window here, as a program would by polling
// the last byte. That counts as a signal.
inline constexpr std::uint64_t kWatchedWindows = std::uint64_t{1} << 60;
inline constexpr unsigned kLogWatchedWindow = 31;

}  // namespace verbatim::workloads
