// A plan lists everything that one rank does in a run. It consists of streams, which run concurrently as
// CUDA streams do; each stream executes its steps in order. The Builder writes plans and the Executor runs
// them. This file also defines the outcomes, in which a rank records what happened.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "workloads/flow.hpp"

namespace verbatim::workloads {

// One instruction of a plan. Its kind says what the other fields mean.
struct Step {
  enum class Kind : std::uint8_t {
    kDelay,          // waits until `amount` ns after the stream's time origin
    kResetOrigin,    // sets the stream's time origin to now
    kCompute,        // waits for `amount` ns
    kWaitForStream,  // waits until stream `index` has finished `amount` steps
    kBeginPart,      // records the start time of Traffic::parts[index]
    kEndPart,        // records the end time of Traffic::parts[index]

    // These steps act on the flow end `index`. A put, a get or a sum moves `amount` bytes.
    kPut,
    kPutSignal,  // a put followed by a signal
    kSignal,     // adds 1 to the receiver's signal counter
    kGet,
    kAtomic,       // an atomic addition that no rank waits for
    kSwitchSum,    // an all-reduce in the switches, in datagrams of `factor` bytes
    kWaitSignals,  // waits until `amount` signals have arrived
    kFlush,        // waits until `amount` WQEs have completed
    // The next two wait for a whole flow, at its receiver and at its sender. Consecutive steps of these two
    // kinds may finish in any order. A kWaitAllSignals step also acts as a kCheck unless `check` is kNoCheck.
    kWaitAllSignals,
    kFlushAll,

    // These steps act on `amount` bytes of the rank's payload memory. For kFill and kCheck, `from` and
    // `factor` hold a PayloadPattern.
    kAdd,
    kCopy,
    kFill,
    kCheck,
  };
  Kind kind;
  std::uint32_t index = 0;
  std::uint64_t amount = 0;
  std::uint64_t from = 0;  // the source's offset in the payload memory of this rank or the peer
  std::uint64_t to = 0;    // the destination's offset
  std::uint32_t factor = 1;
  std::uint32_t check = 0;  // for kCheck and kWaitAllSignals: an index into Traffic::checks
};
inline constexpr std::uint32_t kNoCheck = UINT32_MAX;

// The sending or the receiving end of a flow.
struct FlowEnd {
  std::uint32_t flow;  // an index into Traffic::flows
  bool is_sender;

  auto operator<=>(const FlowEnd&) const = default;
};

// A stream's range in Plan::steps, and how far the stream has run.
struct StreamState {
  std::uint32_t first_step;
  std::uint32_t next_step;
  std::uint32_t end_step;
  bool is_delegated = false;         // the Executor's caller is carrying out the next step
  std::uint64_t origin_ns = 0;       // delays count from this time
  std::uint64_t compute_end_ns = 0;  // when the current kCompute step ends; 0 outside such a step
};

struct Plan {
  std::vector<FlowEnd> flow_ends;
  std::vector<Step> steps;
  std::vector<StreamState> streams;
  std::vector<Step> fills;  // kFill steps, which run before the clock starts
  std::uint64_t bytes = 0;  // the size of the rank's payload memory
};

// In all outcomes, times count from the start of the rank that records them.
struct FlowOutcome {
  std::uint32_t qp = 0;       // the sender's QP number
  bool departed = false;      // all of the sender's WQEs completed without error
  bool arrived = false;       // the receiver got all signals
  std::uint8_t syndrome = 0;  // on hardware: the syndrome of the first error CQE
  std::uint64_t began_ns = 0;
  // Under the emulator, this is set only for NVLink and switch flows; the NIC's CQEs time the others.
  std::uint64_t ended_ns = 0;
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
// Three arrays, indexed like the flows, parts and checks of the Traffic.
struct Outcomes {
  FlowOutcome* flows = nullptr;
  PartOutcome* parts = nullptr;
  CheckOutcome* checks = nullptr;
};

// A real program can detect a put by polling its last byte, but a `model` rank has no payload to poll.
// Instead, each receiving flow end has a "watched window" of payload offsets, and a put that ends at the top
// of that window counts as a signal. Window i ends at kWatchedWindowsBase + ((i + 1) << kLog2WatchedWindow).
inline constexpr std::uint64_t kWatchedWindowsBase = std::uint64_t{1} << 60;
inline constexpr unsigned kLog2WatchedWindow = 31;

}  // namespace verbatim::workloads
