// A plan lists everything that one rank does for the built-in workloads of a run. It consists of streams,
// which run concurrently as CUDA streams do; each stream executes its steps in order. The Builder
// (builder.hpp) writes plans and the Executor (executor.hpp) runs them. This file also defines the outcomes,
// in which a rank records what happened.
//
// A rank's payload memory is one allocation that holds all the buffers that its plan sends, receives or sums.
// flow.hpp defines flows, and traffic.hpp defines Traffic and its parts.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "workloads/flow.hpp"

namespace verbatim::workloads {

// The value of Step::check in a step that checks no buffer.
inline constexpr std::uint32_t kNoCheck = UINT32_MAX;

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
    kPut,          // an RDMA write, or stores over NVLink
    kPutSignal,    // a put followed by a signal
    kSignal,       // adds 1 to the receiver's signal counter
    kGet,          // an RDMA read
    kAtomic,       // an atomic addition that no rank waits for
    kSwitchSum,    // an all-reduce in the switches, in datagrams of `factor` bytes
    kWaitSignals,  // waits until `amount` signals have arrived
    kFlush,        // waits until the flow's first `amount` WQEs have completed
    // The next two wait for a whole flow, at its receiver and at its sender. Consecutive steps of these two
    // kinds may finish in any order. A kWaitAllSignals step also acts as a kCheck unless `check` is kNoCheck.
    kWaitAllSignals,  // waits until all of the flow's signals have arrived
    kFlushAll,        // waits until all of the flow's WQEs have completed

    // These steps act on `amount` bytes of the rank's payload memory.
    kAdd,    // adds the 32-bit integers at `from` to those at `to`
    kCopy,   // copies from `from` to `to`
    kFill,   // writes a PayloadPattern (payload.hpp) at `to`
    kCheck,  // counts the bytes at `to` that differ from a PayloadPattern
  };
  Kind kind;
  std::uint32_t index = 0;
  std::uint64_t amount = 0;
  // The source's offset in the payload memory of this rank or the peer. A step that fills or checks has no
  // source, and keeps its PayloadPattern::first_word here.
  std::uint64_t from = 0;
  std::uint64_t to = 0;  // the destination's offset
  // A step that fills or checks keeps its PayloadPattern::factor here. kSwitchSum has no pattern, and uses
  // the field for the size of a datagram in bytes.
  std::uint32_t factor = 1;
  std::uint32_t check = kNoCheck;  // for kCheck and kWaitAllSignals: an index into Traffic::checks
};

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
  std::vector<Step> fills;         // kFill steps, which run before the streams start and are not timed
  std::uint64_t memory_bytes = 0;  // the size of the rank's payload memory
};

// In all outcomes, times count from the moment when the rank that records them started its plan.
struct FlowOutcome {
  std::uint32_t qp = 0;        // the sender's QP number
  bool has_completed = false;  // all of the sender's WQEs completed without error
  bool has_arrived = false;    // the receiver got all signals
  std::uint8_t syndrome = 0;   // on hardware: the syndrome of the first error CQE
  std::uint64_t start_ns = 0;
  // Under the emulator, this is set only for Path::kNvlink and Path::kSwitch. The simulator times a flow of
  // Path::kNic itself, from the NIC's CQEs.
  std::uint64_t end_ns = 0;
};
struct PartOutcome {
  std::uint64_t start_ns = 0;
  std::uint64_t end_ns = 0;
  bool has_ended = false;
};
struct CheckOutcome {
  std::uint64_t wrong_bytes = 0;
  bool is_done = false;
};
// Three arrays, indexed like the flows, parts and checks of the Traffic.
struct Outcomes {
  FlowOutcome* flows = nullptr;
  PartOutcome* parts = nullptr;
  CheckOutcome* checks = nullptr;
};

// Watched windows serve the replay of a recorded program (recording.hpp). Such a program can detect a put by
// polling the put's last byte, but the `model` rank that replays it has no payload bytes to poll. So each
// receiving flow end owns a range of payload offsets, its watched window, and the rank counts a put that ends
// at the top of that range as a signal. The window of flow end i ends at
// kWatchedWindowsBase + ((i + 1) << kLog2WatchedWindow).
//
// The base is an arbitrary offset far above those of all other puts. A window of 2^31 bytes holds the largest
// RDMA message.
inline constexpr std::uint64_t kWatchedWindowsBase = std::uint64_t{1} << 60;
inline constexpr unsigned kLog2WatchedWindow = 31;

}  // namespace verbatim::workloads
