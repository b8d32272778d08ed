// Implements the Builder. builder.hpp defines plain flows and scripted workloads, and plan.hpp defines
// streams and steps.
#include "workloads/builder.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "device/detail/queue_pair.hpp"

namespace verbatim::workloads {
namespace {

using Kind = Step::Kind;

constexpr std::uint32_t kMinQueueDepth = 2;  // the smallest send queue that gdaki allows
// The largest plain flow is 1 TiB, in puts of 1 GiB. It fits in a queue this deep, so posting it never delays
// the rank's next flow.
constexpr std::uint32_t kMaxQueueDepth = 4096;
constexpr std::uint32_t kMinDatagramQueueDepth = 4;  // the smallest receive queue that gdaki allows
constexpr std::uint32_t kSlotsPerDatagram = 2;       // in the send ring and in the receive ring
constexpr std::uint64_t kBufferAlignment = 16;

template <class T>
std::uint32_t size32(const std::vector<T>& items) {
  return static_cast<std::uint32_t>(items.size());
}

Step transfer_step(Kind kind, Transfer transfer) {
  return {.kind = kind, .amount = transfer.bytes, .from = transfer.from, .to = transfer.to};
}

// A step that fills or checks the buffer at `offset`. The pattern travels in the fields `from` and `factor`.
Step pattern_step(Kind kind, std::uint64_t offset, std::uint64_t bytes, PayloadPattern pattern) {
  return {.kind = kind, .amount = bytes, .from = pattern.first_word, .to = offset, .factor = pattern.factor};
}

}  // namespace

std::uint32_t Flow::queue_depth() const {
  if (path == Path::kSwitch)
    return std::bit_ceil(std::max(kSlotsPerDatagram * window, kMinDatagramQueueDepth));
  return std::bit_ceil(std::clamp(wqes, kMinQueueDepth, kMaxQueueDepth));
}

void Builder::begin_workload(WorkloadOptions options) {
  options_ = std::move(options);
  is_scripted_ = true;
  first_part_ = traffic_.parts.size();
}

void Builder::end_workload() {
  for (auto part = static_cast<std::uint32_t>(first_part_); part < traffic_.parts.size(); ++part)
    append(main_stream(traffic_.parts[part].rank), {.kind = Kind::kEndPart, .index = part});
}

Stream Builder::add_stream(std::uint32_t rank) {
  std::vector<std::vector<Step>>& streams = plan_drafts_[rank].streams;
  streams.emplace_back();
  return {.rank = rank, .index = size32(streams) - 1};
}

Stream Builder::main_stream(std::uint32_t rank) {
  std::map<std::uint32_t, Stream>& main_streams = plan_drafts_[rank].main_streams;
  if (const auto found = main_streams.find(options_.workload); found != main_streams.end())
    return found->second;

  const Stream stream = add_stream(rank);
  main_streams[options_.workload] = stream;
  for (const std::uint32_t earlier_workload : options_.after) {
    const auto earlier = main_streams.find(earlier_workload);
    if (earlier != main_streams.end()) wait_for_stream(stream, earlier->second);
  }
  // The workload's delays count from the end of the workloads that it follows.
  if (!options_.after.empty()) append(stream, {.kind = Kind::kResetOrigin});
  if (is_scripted_) {
    delay_until(stream, /*since_start_ns=*/0);
    append(stream, {.kind = Kind::kBeginPart, .index = size32(traffic_.parts)});
    traffic_.parts.push_back({.workload = options_.workload, .rank = rank});
  }
  return stream;
}

void Builder::wait_for_stream(Stream waiter, Stream awaited) {
  append(waiter, {.kind = Kind::kWaitForStream, .index = awaited.index, .amount = steps_of(awaited).size()});
}

void Builder::compute(Stream stream, std::uint64_t duration_ns) {
  if (duration_ns > 0) append(stream, {.kind = Kind::kCompute, .amount = duration_ns});
}

void Builder::delay_until(Stream stream, std::uint64_t since_start_ns) {
  const std::uint64_t time_ns = since_start_ns + (is_scripted_ ? options_.start_ns : 0);
  if (time_ns > 0) append(stream, {.kind = Kind::kDelay, .amount = time_ns});
}

Builder::FlowId Builder::connect(std::uint32_t source, std::uint32_t destination) {
  return connect({.source = source, .destination = destination, .priority = options_.priority});
}

std::uint32_t Builder::add_flow_end(std::uint32_t rank, FlowEnd flow_end) {
  std::vector<FlowEnd>& flow_ends = plan_drafts_[rank].plan.flow_ends;
  flow_ends.push_back(flow_end);
  return size32(flow_ends) - 1;
}

Builder::FlowId Builder::connect(Flow flow) {
  const FlowId id = size32(traffic_.flows);
  flow.bytes = 0;  // each step that posts on the flow adds its own bytes
  flow.is_scripted = is_scripted_ || !options_.after.empty();
  if (flow.source != flow.destination && nvlink_domain_of(flow.source) == nvlink_domain_of(flow.destination))
    flow.path = Path::kNvlink;
  const std::uint32_t sending_end = add_flow_end(flow.source, {.flow = id, .is_sender = true});
  // A flow to the switches has only one end, which both sends and receives.
  const std::uint32_t receiving_end = flow.path == Path::kSwitch
                                          ? sending_end
                                          : add_flow_end(flow.destination, {.flow = id, .is_sender = false});
  flow_drafts_.push_back({.sending_end = sending_end, .receiving_end = receiving_end});
  traffic_.flows.push_back(flow);
  traffic_.workload_of_flow.push_back(options_.workload);
  return id;
}

Builder::FlowId Builder::connect_to_switch(std::uint32_t rank, std::uint8_t group, std::uint16_t window) {
  return connect({.source = rank,
                  .destination = rank,
                  .priority = options_.priority,
                  .path = Path::kSwitch,
                  .group = group,
                  .window = window});
}

void Builder::append_post(Stream stream, FlowId flow, Kind kind, Transfer transfer) {
  Flow& totals = traffic_.flows[flow];
  totals.bytes += transfer.bytes;
  totals.wqes += kind == Kind::kPutSignal ? 2 : 1;
  if (kind == Kind::kPutSignal || kind == Kind::kSignal) ++totals.signals;
  Step step = transfer_step(kind, transfer);
  step.index = flow_drafts_[flow].sending_end;
  append(stream, step);
}

// A transfer that is too large for one WQE is split. Only its last put carries the signal.
void Builder::put(Stream stream, FlowId flow, Transfer transfer, Signal signal) {
  constexpr std::uint64_t kMaxPutBytes = gdaki::kMaxMessageBytes;
  while (transfer.bytes > kMaxPutBytes) {
    append_post(stream, flow, Kind::kPut, {.from = transfer.from, .to = transfer.to, .bytes = kMaxPutBytes});
    transfer.from += kMaxPutBytes;
    transfer.to += kMaxPutBytes;
    transfer.bytes -= kMaxPutBytes;
  }
  append_post(stream, flow, signal == Signal::kAfterPut ? Kind::kPutSignal : Kind::kPut, transfer);
}

void Builder::put_and_check(Stream stream, FlowId flow, std::uint64_t bytes, Signal signal) {
  const std::uint32_t destination = traffic_.flows[flow].destination;
  const Transfer transfer{
      .from = allocate(stream.rank, bytes), .to = allocate(destination, bytes), .bytes = bytes};
  const PayloadPattern pattern = new_pattern();
  fill(stream.rank, transfer.from, bytes, pattern);
  put(stream, flow, transfer, signal);
  check(destination, transfer.to, bytes, pattern);
}

void Builder::signal(Stream stream, FlowId flow) { append_post(stream, flow, Kind::kSignal, {}); }

void Builder::wait_for_signals(Stream stream, FlowId flow, std::uint64_t signals) {
  append(stream, {.kind = Kind::kWaitSignals, .index = flow_drafts_[flow].receiving_end, .amount = signals});
}

// Only a flow through a NIC needs a flush. On the other paths, a step finishes when its data has been
// delivered.
void Builder::flush(Stream stream, FlowId flow, std::uint64_t wqes) {
  if (traffic_.flows[flow].path == Path::kNic)
    append(stream, {.kind = Kind::kFlush, .index = flow_drafts_[flow].sending_end, .amount = wqes});
}

void Builder::switch_sum(Stream stream, FlowId flow, Transfer transfer, std::uint32_t datagram_bytes) {
  append_post(stream, flow, Kind::kSwitchSum, transfer);
  steps_of(stream).back().factor = datagram_bytes;  // see Step::factor
}

void Builder::put_watched(Stream stream, FlowId flow, std::uint64_t bytes) {
  // The receiver recognizes this put by the address of its last byte, so the put cannot be empty. See
  // kWatchedWindowsBase in plan.hpp.
  bytes = std::max<std::uint64_t>(bytes, 1);
  const std::uint64_t window_end =
      kWatchedWindowsBase + (std::uint64_t{flow_drafts_[flow].receiving_end + 1} << kLog2WatchedWindow);
  append_post(stream, flow, Kind::kPut, {.from = 0, .to = window_end - bytes, .bytes = bytes});
  ++traffic_.flows[flow].signals;
}

void Builder::get(Stream stream, FlowId flow, std::uint64_t bytes) {
  append_post(stream, flow, Kind::kGet, {.from = 0, .to = 0, .bytes = bytes});
}

void Builder::atomic(Stream stream, FlowId flow) { append_post(stream, flow, Kind::kAtomic, {}); }

std::uint64_t Builder::allocate(std::uint32_t rank, std::uint64_t bytes) {
  if (!has_payload_) return 0;
  Plan& plan = plan_drafts_[rank].plan;
  const std::uint64_t offset = plan.memory_bytes;
  plan.memory_bytes += (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  return offset;
}

void Builder::fill(std::uint32_t rank, std::uint64_t offset, std::uint64_t bytes, PayloadPattern pattern) {
  if (has_payload_)
    plan_drafts_[rank].plan.fills.push_back(pattern_step(Kind::kFill, offset, bytes, pattern));
}

std::uint32_t Builder::register_check(std::uint32_t rank, std::uint64_t bytes, std::optional<FlowId> flow) {
  traffic_.checks.push_back({.part = {options_.workload, rank}, .bytes = bytes, .flow = flow});
  return size32(traffic_.checks) - 1;
}

void Builder::check(std::uint32_t rank, std::uint64_t offset, std::uint64_t bytes, PayloadPattern pattern) {
  if (!has_payload_) return;
  Step step = pattern_step(Kind::kCheck, offset, bytes, pattern);
  step.check = register_check(rank, bytes, std::nullopt);
  plan_drafts_[rank].final_checks.push_back(step);
}

void Builder::accumulate(Stream stream, Transfer transfer) {
  if (has_payload_) append(stream, transfer_step(Kind::kAdd, transfer));
}

void Builder::copy(Stream stream, Transfer transfer) {
  if (has_payload_) append(stream, transfer_step(Kind::kCopy, transfer));
}

void Builder::put_plain_flow(FlowId id, const Flow& flow) {
  const Stream stream = main_stream(flow.source);
  const Transfer transfer{.from = allocate(flow.source, flow.bytes),
                          .to = allocate(flow.destination, flow.bytes),
                          .bytes = flow.bytes};
  delay_until(stream, flow.start_ns);
  put(stream, id, transfer, Signal::kAfterPut);
  if (!has_payload_) return;

  const PayloadPattern pattern = new_pattern();
  fill(flow.source, transfer.from, flow.bytes, pattern);
  Step arrival = pattern_step(Kind::kWaitAllSignals, transfer.to, flow.bytes, pattern);
  arrival.index = flow_drafts_[id].receiving_end;
  arrival.check = register_check(flow.destination, flow.bytes, id);
  plan_drafts_[flow.destination].checks_on_arrival.push_back(arrival);
}

void Builder::add_plain_flows(std::span<const Flow> flows) {
  is_scripted_ = false;
  const FlowId first_id = size32(traffic_.flows);
  for (const Flow& flow : flows) connect(flow);

  // A rank posts all its flows from one stream, so they must be in order of start time.
  std::vector<std::uint32_t> by_start_time(flows.size());
  std::iota(by_start_time.begin(), by_start_time.end(), 0);
  std::ranges::stable_sort(by_start_time, {}, [&](std::uint32_t index) { return flows[index].start_ns; });
  for (const std::uint32_t index : by_start_time) put_plain_flow(first_id + index, flows[index]);

  if (!options_.is_awaited) return;
  // A later workload waits for the main streams, so they must last until the flows have finished.
  for (FlowId id = first_id; id < traffic_.flows.size(); ++id) {
    flush(main_stream(traffic_.flows[id].source), id);
    wait_for_next_signal(main_stream(traffic_.flows[id].destination), id);
  }
}

// The closing stream runs after all others. It waits for every flow to finish, and then checks the buffers.
// A `model` rank needs no such stream: it has nothing to check, and the simulator reads its queues after the
// run.
void Builder::add_closing_stream(std::uint32_t rank, PlanDraft& draft) {
  const Stream closing = add_stream(rank);
  for (std::uint32_t index = 0; index < closing.index; ++index)
    wait_for_stream(closing, {.rank = rank, .index = index});

  std::vector<bool> has_arrival_step(draft.plan.flow_ends.size());
  for (const Step& arrival : draft.checks_on_arrival) {
    has_arrival_step[arrival.index] = true;
    append(closing, arrival);
  }
  for (std::uint32_t index = 0; index < draft.plan.flow_ends.size(); ++index) {
    const FlowEnd& flow_end = draft.plan.flow_ends[index];
    if (traffic_.flows[flow_end.flow].path == Path::kSwitch || has_arrival_step[index]) continue;
    const Kind kind = flow_end.is_sender ? Kind::kFlushAll : Kind::kWaitAllSignals;
    append(closing, {.kind = kind, .index = index});
  }
  for (const Step& step : draft.final_checks) append(closing, step);
}

Traffic Builder::finish() && {
  for (auto& [rank, draft] : plan_drafts_) {
    if (has_payload_) add_closing_stream(rank, draft);
    Plan& plan = draft.plan;
    for (std::vector<Step>& steps : draft.streams) {
      const std::uint32_t first_step = size32(plan.steps);
      plan.steps.insert(plan.steps.end(), steps.begin(), steps.end());
      plan.streams.push_back(
          {.first_step = first_step, .next_step = first_step, .end_step = size32(plan.steps)});
      steps = std::vector<Step>();  // frees the draft's copy, which can be large
    }
    traffic_.plans[rank] = std::move(plan);
  }
  return std::move(traffic_);
}

}  // namespace verbatim::workloads
