#include "workloads/builder.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "device/queue_pair.hpp"

namespace verbatim::workloads {
namespace {

using Kind = Step::Kind;

// The largest plain flow fits, so that posting it never holds up the rank's next one.
constexpr std::uint32_t kDeepestQueue = 4096;

template <class T>
std::uint32_t count(const std::vector<T>& items) {
  return static_cast<std::uint32_t>(items.size());
}

}  // namespace

// A datagram takes two slots of each ring.
std::uint32_t Flow::queue_depth() const {
  return std::bit_ceil(path == Path::kSwitch ? std::max(2U * window, 4U)
                                             : std::clamp(wqes, 2U, kDeepestQueue));
}

void Builder::begin(Setting setting) {
  setting_ = std::move(setting);
  timed_ = true;
  first_part_ = traffic_.parts.size();
}

void Builder::end() {
  for (auto part = static_cast<std::uint32_t>(first_part_); part < traffic_.parts.size(); ++part)
    append(main_stream(traffic_.parts[part].rank), {Kind::kEnd, part});
}

Stream Builder::add_stream(std::uint32_t rank) {
  std::vector<std::vector<Step>>& lanes = drafts_[rank].lanes;
  lanes.emplace_back();
  return {rank, count(lanes) - 1};
}

Stream Builder::main_stream(std::uint32_t rank) {
  std::map<std::uint32_t, Stream>& mains = drafts_[rank].mains;
  if (const auto found = mains.find(setting_.workload); found != mains.end()) return found->second;
  const Stream stream = mains[setting_.workload] = add_stream(rank);
  for (const std::uint32_t earlier : setting_.after) {
    if (const auto found = mains.find(earlier); found != mains.end()) order(found->second, stream);
  }
  if (!setting_.after.empty()) append(stream, {Kind::kRebase});
  if (!timed_) return stream;
  delay(stream, 0);
  append(stream, {Kind::kBegin, count(traffic_.parts)});
  traffic_.parts.push_back({setting_.workload, rank});
  return stream;
}

void Builder::order(Stream earlier, Stream later) {
  append(later, {Kind::kAwait, earlier.lane, drafts_[earlier.rank].lanes[earlier.lane].size()});
}

Builder::FlowId Builder::connect(std::uint32_t source, std::uint32_t destination) {
  return connect({.source = source, .destination = destination, .priority = setting_.priority});
}

Builder::FlowId Builder::connect(Flow flow) {
  const FlowId id = count(traffic_.flows);
  flow.bytes = 0;
  flow.scripted = timed_ || !setting_.after.empty();
  if (flow.source != flow.destination && host_of(flow.source) == host_of(flow.destination))
    flow.path = Path::kNvlink;
  const auto add_end = [&](std::uint32_t rank, bool sends) {
    std::vector<End>& ends = drafts_[rank].plan.ends;
    ends.push_back({id, sends});
    return count(ends) - 1;
  };
  const std::uint32_t sending = add_end(flow.source, true);
  links_.push_back({sending, flow.path == Path::kSwitch ? sending : add_end(flow.destination, false)});
  traffic_.flows.push_back(flow);
  traffic_.workloads.push_back(setting_.workload);
  return id;
}

Builder::FlowId Builder::join_switch(std::uint32_t rank, std::uint8_t group, std::uint16_t window) {
  return connect({.source = rank,
                  .destination = rank,
                  .priority = setting_.priority,
                  .path = Path::kSwitch,
                  .group = group,
                  .window = window});
}

void Builder::post(Stream stream, FlowId flow, Kind kind, Transfer transfer) {
  Flow& totals = traffic_.flows[flow];
  totals.bytes += transfer.bytes;
  totals.wqes += kind == Kind::kPutSignal ? 2 : 1;
  totals.signals += kind == Kind::kPutSignal || kind == Kind::kSignal ? 1 : 0;
  append(stream, {kind, links_[flow].sending_end, transfer.bytes, transfer.from, transfer.to});
}

void Builder::put(Stream stream, FlowId flow, Transfer transfer, bool signal) {
  constexpr std::uint64_t kMost = gdaki::kLargestMessage;
  for (; transfer.bytes > kMost;
       transfer = {transfer.from + kMost, transfer.to + kMost, transfer.bytes - kMost})
    post(stream, flow, Kind::kPut, {transfer.from, transfer.to, kMost});
  post(stream, flow, signal ? Kind::kPutSignal : Kind::kPut, transfer);
}

void Builder::send(Stream stream, FlowId flow, std::uint64_t bytes, bool signal) {
  const std::uint32_t destination = traffic_.flows[flow].destination;
  const Transfer transfer{allocate(stream.rank, bytes), allocate(destination, bytes), bytes};
  const Pattern pattern = add_pattern();
  fill(stream.rank, transfer.from, bytes, pattern);
  put(stream, flow, transfer, signal);
  expect(destination, transfer.to, bytes, pattern);
}

void Builder::signal(Stream stream, FlowId flow) { post(stream, flow, Kind::kSignal, {}); }
void Builder::get(Stream stream, FlowId flow, std::uint64_t bytes) {
  post(stream, flow, Kind::kGet, {0, 0, bytes});
}
void Builder::atomic(Stream stream, FlowId flow) { post(stream, flow, Kind::kAtomic, {}); }

void Builder::put_watched(Stream stream, FlowId flow, std::uint64_t bytes) {
  bytes = std::max<std::uint64_t>(bytes, 1);
  const std::uint64_t top =
      kWatchedWindows + (std::uint64_t{links_[flow].receiving_end + 1} << kLogWatchedWindow);
  post(stream, flow, Kind::kPut, {0, top - bytes, bytes});
  ++traffic_.flows[flow].signals;
}

void Builder::wait(Stream stream, FlowId flow, std::uint64_t signals) {
  append(stream, {Kind::kWait, links_[flow].receiving_end, signals});
}

// Stores over NVLink have ended when their step has.
void Builder::flush(Stream stream, FlowId flow, std::uint64_t wqes) {
  if (traffic_.flows[flow].path == Path::kNic) append(stream, {Kind::kFlush, links_[flow].sending_end, wqes});
}

void Builder::switch_sum(Stream stream, FlowId flow, Transfer transfer, std::uint32_t datagram) {
  post(stream, flow, Kind::kSwitchSum, transfer);
  drafts_[stream.rank].lanes[stream.lane].back().factor = datagram;
}

void Builder::compute(Stream stream, std::uint64_t time_ns) {
  if (time_ns > 0) append(stream, {Kind::kCompute, 0, time_ns});
}

void Builder::delay(Stream stream, std::uint64_t since_start_ns) {
  const std::uint64_t time_ns = since_start_ns + (timed_ ? setting_.start_ns : 0);
  if (time_ns > 0) append(stream, {Kind::kDelay, 0, time_ns});
}

std::uint64_t Builder::allocate(std::uint32_t rank, std::uint64_t bytes) {
  if (!payload_) return 0;
  std::uint64_t& used = drafts_[rank].plan.bytes;
  return std::exchange(used, used + (bytes + 15) / 16 * 16);
}

void Builder::fill(std::uint32_t rank, std::uint64_t at, std::uint64_t bytes, Pattern pattern) {
  if (payload_)
    drafts_[rank].plan.fills.push_back({Kind::kFill, 0, bytes, pattern.start, at, pattern.factor});
}

std::uint32_t Builder::add_check(std::uint32_t rank, std::uint64_t bytes, std::optional<FlowId> flow) {
  traffic_.checks.push_back({{setting_.workload, rank}, bytes, flow});
  return count(traffic_.checks) - 1;
}

void Builder::expect(std::uint32_t rank, std::uint64_t at, std::uint64_t bytes, Pattern pattern) {
  if (!payload_) return;
  drafts_[rank].checks.push_back(
      {Kind::kCheck, 0, bytes, pattern.start, at, pattern.factor, add_check(rank, bytes, std::nullopt)});
}

void Builder::add(Stream stream, Transfer transfer) {
  if (payload_) append(stream, {Kind::kAdd, 0, transfer.bytes, transfer.from, transfer.to});
}

void Builder::copy(Stream stream, Transfer transfer) {
  if (payload_) append(stream, {Kind::kCopy, 0, transfer.bytes, transfer.from, transfer.to});
}

// Each rank posts in order of start.
void Builder::add_plain(std::span<const Flow> flows) {
  timed_ = false;
  const FlowId first = count(traffic_.flows);
  for (const Flow& flow : flows) connect(flow);
  std::vector<std::uint32_t> by_start(flows.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {}, [&](std::uint32_t at) { return flows[at].start_ns; });
  for (const std::uint32_t at : by_start) {
    const Flow& flow = flows[at];
    const Stream stream = main_stream(flow.source);
    const Transfer transfer{allocate(flow.source, flow.bytes), allocate(flow.destination, flow.bytes),
                            flow.bytes};
    delay(stream, flow.start_ns);
    put(stream, first + at, transfer, true);
    if (!payload_) continue;
    const Pattern pattern = add_pattern();
    fill(flow.source, transfer.from, flow.bytes, pattern);
    drafts_[flow.destination].arrivals.push_back({Kind::kArrival, links_[first + at].receiving_end,
                                                  flow.bytes, pattern.start, transfer.to, pattern.factor,
                                                  add_check(flow.destination, flow.bytes, first + at)});
  }
  for (FlowId id = first; setting_.awaited && id < traffic_.flows.size(); ++id) {
    flush(main_stream(traffic_.flows[id].source), id);
    wait(main_stream(traffic_.flows[id].destination), id);
  }
}

// A model rank needs none: it has nothing to check, and its queues can be read after the run.
void Builder::add_closing_lane(std::uint32_t rank, Draft& draft) {
  const Stream closing = add_stream(rank);
  for (std::uint32_t lane = 0; lane < closing.lane; ++lane) order({rank, lane}, closing);
  std::vector<bool> has_arrival(draft.plan.ends.size());
  for (const Step& arrival : draft.arrivals) {
    has_arrival[arrival.index] = true;
    append(closing, arrival);
  }
  for (std::uint32_t index = 0; index < draft.plan.ends.size(); ++index) {
    const End& end = draft.plan.ends[index];
    if (traffic_.flows[end.flow].path == Path::kSwitch || has_arrival[index]) continue;
    append(closing,
           {.kind = end.sends ? Kind::kDeparture : Kind::kArrival, .index = index, .check = kNoCheck});
  }
  for (const Step& check : draft.checks) append(closing, check);
}

Traffic Builder::finish() && {
  for (auto& [rank, draft] : drafts_) {
    if (payload_) add_closing_lane(rank, draft);
    Plan& plan = draft.plan;
    for (std::vector<Step>& lane : draft.lanes) {
      const std::uint32_t first = count(plan.steps);
      plan.steps.insert(plan.steps.end(), lane.begin(), lane.end());
      plan.lanes.push_back({first, first, count(plan.steps)});
      lane = std::vector<Step>();
    }
    traffic_.plans[rank] = std::move(plan);
  }
  return std::move(traffic_);
}

}  // namespace verbatim::workloads
