// Implements a `model` rank, which runs its plan inside the simulator and sends sizes without data. It
// creates its QPs with direct calls to the NIC model, where a process rank would use gdaki and DEVX.
#include "emu/model/rank.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cstring>
#include <utility>

#include "device/detail/queue_layout.hpp"
#include "emu/sim/ensure.hpp"

namespace verbatim::model {
namespace {

using workloads::Flow;
using workloads::FlowEndState;
using workloads::Path;
using workloads::Progress;
using workloads::Step;

// The payload is a range of addresses with no bytes behind it, shared by all flows of the rank. The range
// lies above every host pointer, so it cannot overlap the queue memory.
constexpr memory::Address kPayloadBase = std::uint64_t{1} << 62;
constexpr std::uint64_t kPayloadBytes = std::uint64_t{1} << 62;
constexpr std::size_t kCqAlignment = 64;  // the size of a CQE
// A receiver needs no rings. Its memory holds the signal counter, the word for other atomics, and a doorbell
// record that stays 0.
constexpr std::size_t kReceiverRecordOffset = 16;
constexpr std::size_t kReceiverBytes = 32;

memory::Address address_of(const void* pointer) { return std::bit_cast<memory::Address>(pointer); }

gdaki::QueueLayout layout_of(const Flow& flow) {
  return {.depth = flow.queue_depth(),
          .receive_depth = flow.path == Path::kSwitch ? flow.queue_depth() : 0,
          .cq_alignment = kCqAlignment,
          .has_own_send_cq = Platform::kOwnSendCq};
}

std::size_t queue_memory_bytes(const Flow& flow, const workloads::FlowEnd& flow_end) {
  if (!flow_end.is_sender || flow.path == Path::kNvlink) return kReceiverBytes;
  const gdaki::QueueLayout layout = layout_of(flow);
  return layout.ring_bytes() + layout.state_bytes();
}

std::size_t queue_memory_bytes(const workloads::Plan& plan, std::span<const Flow> flows) {
  std::size_t bytes = sizeof(SendCq);
  for (const workloads::FlowEnd& flow_end : plan.flow_ends)
    bytes += queue_memory_bytes(flows[flow_end.flow], flow_end);
  return bytes;
}

// The address vector that libmlx5 would make for datagrams to a reduction group.
mlx5_wqe_av make_address_vector(const nic::Path& path, bool is_infiniband) {
  constexpr std::uint32_t kHasGrh = 1U << 30;
  constexpr unsigned kGidIndexShift = 20;
  mlx5_wqe_av address{};
  address.key.qkey.qkey = htobe32(gdaki::step::kGroupQkey);
  address.dqp_dct = htobe32(gdaki::step::kGroupQp | MLX5_EXTENDED_UD_AV);
  // On RoCE, the priority is in bits 1 to 3 of this field.
  address.stat_rate_sl = static_cast<std::uint8_t>(path.service_level << (is_infiniband ? 0 : 1));
  address.rlid = htobe16(path.remote_lid);
  if (!is_infiniband) std::ranges::copy(nic::mac_of(path.remote_gid), address.rmac);
  address.tclass = path.traffic_class;
  address.hop_limit = path.hop_limit;
  address.grh_gid_fl = htobe32(kHasGrh | (std::uint32_t{path.gid_index} << kGidIndexShift));
  std::ranges::copy(path.remote_gid, address.rgid);
  return address;
}

}  // namespace

Rank::Rank(machine::Cluster& cluster, std::uint32_t rank, std::uint32_t owner, workloads::Plan plan,
           std::span<const Flow> flows, const workloads::Outcomes& outcomes)
    : Component(cluster.scheduler_of(cluster.host_spec().nic_of_rank(rank))),
      cluster_(cluster),
      nic_(cluster.nic(cluster.host_spec().nic_of_rank(rank))),
      platform_{.nic = nic_, .uar = nic_.allocate_uar()},
      space_(owner, /*pid=*/0, rank),
      queue_memory_(queue_memory_bytes(plan, flows)),
      plan_(std::move(plan)),
      outcomes_(outcomes),
      pd_(nic_.allocate_pd()),
      queue_memory_key_(register_region({.base = address_of(queue_memory_.data()),
                                         .size = queue_memory_.size(),
                                         .kind = memory::Region::Kind::kOwned,
                                         .bytes = queue_memory_.data()})),
      payload_key_(register_region({.base = kPayloadBase,
                                    .size = kPayloadBytes,
                                    .kind = memory::Region::Kind::kSizesOnly,
                                    .on_gpu = true})),
      send_cq_(*new(queue_memory_.data()) SendCq),
      send_cq_number_(nic_.create_cq(send_cq_.spec(space_))) {
  space_.set_listener(this);
  flow_ends_.reserve(plan_.flow_ends.size());
}

gdaki::BigEndian32 Rank::register_region(const memory::Region& region) {
  ensure(space_.map(region), "a model rank's regions are disjoint");
  return gdaki::big_endian(nic_.keys().add({.space = &space_,
                                            .pd = pd_,
                                            .address = region.base,
                                            .length = region.size,
                                            .iova = region.base,
                                            .access = nic::kAllAccess}));
}

Rank::FlowEndHandle Rank::create_next_flow_end(const Flow& flow) {
  const std::size_t index = flow_ends_.size();
  const workloads::FlowEnd& flow_end = plan_.flow_ends[index];
  std::byte* const memory = &queue_memory_[queue_memory_used_];
  queue_memory_used_ += queue_memory_bytes(flow, flow_end);
  FlowEndState& state = flow_ends_.emplace_back(flow_end.flow, flow);
  if (!flow_end.is_sender) state.signal = reinterpret_cast<std::uint64_t*>(memory);
  if (flow.path == Path::kNvlink) return {.flow_end = index, .qp = 0};
  const std::uint32_t qp =
      flow_end.is_sender ? create_sender_qp(flow, memory) : nic_.create_qp(receiver_qp_spec(memory));
  return {.flow_end = index, .qp = qp};
}

nic::QpSpec Rank::receiver_qp_spec(std::byte* memory) {
  return {.space = &space_,
          .pd = pd_,
          .uar = platform_.uar,
          .doorbell_record = address_of(memory) + kReceiverRecordOffset};
}

// The QP is for the last entry of `flow_ends_`. Its memory holds the rings, followed by gdaki's state.
std::uint32_t Rank::create_sender_qp(const Flow& flow, std::byte* memory) {
  const gdaki::QueueLayout layout = layout_of(flow);
  std::byte* const state = memory + layout.ring_bytes();
  nic::QpSpec spec{.space = &space_, .pd = pd_, .uar = platform_.uar};
  spec.ring = address_of(memory);
  spec.doorbell_record = spec.ring + layout.receive_record_offset();
  spec.send_blocks = flow.queue_depth();
  spec.send_cq = send_cq_number_;
  spec.user_index = static_cast<std::uint32_t>(flow_ends_.size() - 1);
  if (flow.path == Path::kSwitch) {
    // The sums come back as datagrams, so this QP also needs a receive queue and a CQ for it.
    spec.service = fabric::Service::kUd;
    spec.receive_cq = nic_.create_cq({.space = &space_,
                                      .ring = spec.ring + layout.receive_cqes_offset(),
                                      .doorbell_record = spec.ring + layout.receive_cq_record_offset(),
                                      .entries = spec.send_blocks,
                                      .ignore_overrun = true});
    spec.receive_entries = spec.send_blocks / gdaki::step::kDatagramSlots;
    spec.receive_stride *= gdaki::step::kDatagramSlots;
    new (state + layout.receive_state_offset()) gdaki::WorkQueue(gdaki::make_receive_queue(layout, memory));
  }
  const std::uint32_t qp_number = nic_.create_qp(spec);
  gdaki::initialize_rings(memory, layout);
  auto* const qp = new (state) gdaki::QueuePair(gdaki::make_queue_pair(layout, memory, state));
  qp->shifted_qp_number = gdaki::big_endian(qp_number << 8);  // as in a WQE's control segment
  qp->scratch.key = queue_memory_key_;
  flow_ends_.back().qp = qp;
  if (flow.path == Path::kSwitch) join_multicast_group(qp_number, flow);
  return qp_number;
}

nic::Path Rank::path_to(const nic::Gid& gid, std::uint16_t lid, const Flow& flow) const {
  return {.remote_gid = gid,
          .gid_index = nic_.gids().find(nic::GidKind::kIpv4V2).value_or(0),
          .traffic_class = static_cast<std::uint8_t>(flow.dscp() << 2),  // the two low bits are for ECN
          .service_level = flow.priority,
          .hop_limit = 255,
          .remote_lid = lid};
}

void Rank::move_qp_to_rts(std::uint32_t qp, const nic::QpAttributes& attributes) {
  for (const auto state : {nic::QpState::kInit, nic::QpState::kReadyToReceive, nic::QpState::kReadyToSend})
    nic_.modify_qp(qp, state, attributes);
}

// Does what gdaki's ReductionQueue does in a process rank.
void Rank::join_multicast_group(std::uint32_t qp, const Flow& flow) {
  namespace step = gdaki::step;
  const bool is_infiniband = nic_.is_infiniband();
  // On RoCE, an address vector's LID field holds the UDP source port.
  const std::uint16_t lid =
      is_infiniband ? step::kGroupLid : gdaki::udp_source_port(flow.group, step::kGroupQp);
  const nic::Path path = path_to(step::reduction_group_gid(flow.group, is_infiniband), lid, flow);
  nic::QpAttributes attributes;
  attributes.mtu = nic_.spec().mtu;
  attributes.qkey = step::kGroupQkey;
  move_qp_to_rts(qp, attributes);
  nic_.attach_to_group(qp, path.remote_gid);

  step::ReductionMember& multicast = multicast_groups_.emplace_back();
  multicast.header_buffer = {kPayloadBase, payload_key_};
  const mlx5_wqe_av address = make_address_vector(path, is_infiniband);
  std::memcpy(multicast.address_vector, &address, sizeof address);
  flow_ends_.back().multicast = &multicast;
}

void Rank::connect(FlowEndHandle local, Rank& peer, FlowEndHandle remote, const Flow& flow,
                   const workloads::TransportOptions& transport) {
  FlowEndState& flow_end = flow_ends_[local.flow_end];
  flow_end.remote_data = {kPayloadBase, peer.payload_key_};
  flow_end.remote_signal = {address_of(peer.flow_ends_[remote.flow_end].signal), peer.queue_memory_key_};
  if (flow.path == Path::kNvlink) {
    nvlink_peers_[local.flow_end] = &peer;
    return;
  }
  nic::QpAttributes attributes;
  attributes.path =
      path_to(nic::gid_of(peer.nic_.id(), nic::GidKind::kIpv4V2), nic::lid_of(peer.nic_.id()), flow);
  attributes.path.udp_source_port =
      flow.source_port != 0 ? flow.source_port : gdaki::udp_source_port(local.qp, remote.qp);
  attributes.remote_qp = remote.qp;
  attributes.mtu = std::min(nic_.spec().mtu, peer.nic_.spec().mtu);
  attributes.access = nic::kAllAccess;
  attributes.timeout = transport.ack_timeout;
  attributes.retry_count = transport.retry_count;
  attributes.max_reads = nic::kMaxReads;
  attributes.max_responses = nic::kMaxReads;
  move_qp_to_rts(local.qp, attributes);
}

void Rank::start() {
  platform_.epoch = now();
  const workloads::BoundPlan bound_plan{.steps = plan_.steps.data(),
                                        .streams = plan_.streams.data(),
                                        .stream_count = static_cast<std::uint32_t>(plan_.streams.size()),
                                        .flow_ends = flow_ends_.data(),
                                        .memory = {kPayloadBase, payload_key_},
                                        .outcomes = outcomes_};
  executor_ = workloads::Executor(bound_plan, /*epoch_ns=*/0);
  schedule(now(), advance_);
}

// The NIC or an NVLink peer has written a CQE or a signal.
void Rank::on_write() {
  send_cq_.poll(flow_ends_);
  if (std::exchange(wakes_on_write_, false)) schedule(now(), advance_);
}

// In a replay, each receiving flow end owns a range of payload addresses, its watched window. A put that ends
// at the top of that range counts as a signal on that flow end. See workloads::kWatchedWindowsBase.
void Rank::on_message_arrived(memory::Address end) {
  constexpr memory::Address kWindowsBase = kPayloadBase + workloads::kWatchedWindowsBase;
  if (end < kWindowsBase) return;
  const std::size_t flow_end = ((end - kWindowsBase) >> workloads::kLog2WatchedWindow) - 1;
  ++*flow_ends_[flow_end].signal;
  on_write();
}

// The stream waits until its stores have been acknowledged, as a fence in a kernel would make it wait. Only
// then does the peer get the signal.
void Rank::start_nvlink_put(workloads::StreamState& stream) {
  const Step& step = plan_.steps[stream.next_step];
  Rank& peer = *nvlink_peers_.at(step.index);
  const auto transfers = std::make_shared<gpu::PeerTransfers>();
  transfers->on_progress = [this, &stream, &step, &peer,
                            &unacknowledged_bytes = transfers->pending_store_bytes] {
    if (unacknowledged_bytes > 0) return;
    if (step.kind != Step::Kind::kPut) {
      ++*gdaki::pointer<std::uint64_t>({flow_ends_[step.index].remote_signal.address, {}});
      peer.on_write();
    }
    executor_.finish_delegated_step(platform_, stream);
    on_write();
  };
  const gpu::PeerAccess access{.requester_gpu = space_.rank(),
                               .target_gpu = peer.space_.rank(),
                               .bytes = std::max(step.amount, sizeof(std::uint64_t)),  // a signal is one word
                               .is_store = true};
  cluster_.nvlink_of(space_.rank()).start(access, now(), transfers);
}

void Rank::advance(std::uint64_t timer_ns) {
  if (timer_ns == earliest_timer_ns_) earliest_timer_ns_ = Progress::kNoWakeTime;
  Progress progress = executor_.advance(platform_);
  // The Executor delegates to its caller the steps that touch payload memory, and the puts over NVLink. The
  // plan of a `model` rank has only the latter.
  while (progress.delegated != nullptr) {
    start_nvlink_put(*progress.delegated);
    progress = executor_.advance(platform_);
  }
  wakes_on_write_ = progress.is_polling || (!progress.is_done && !nvlink_peers_.empty());
  // No new timer is needed if no stream sleeps, or if a timer that is already set expires soon enough.
  if (progress.wake_ns >= earliest_timer_ns_) return;
  earliest_timer_ns_ = progress.wake_ns;
  const auto delay_ns = static_cast<std::int64_t>(earliest_timer_ns_ - platform_.now_ns());
  schedule(now() + delay_ns * 1ns, advance_, earliest_timer_ns_);
}

void Rank::finish() {
  for (const FlowEndState& flow_end : flow_ends_) {
    workloads::FlowOutcome& outcome = outcomes_.flows[flow_end.flow];
    const bool is_receiver = flow_end.signal != nullptr;
    if (is_receiver) {
      outcome.has_arrived = *flow_end.signal >= flow_end.total_signals;
    } else if (flow_end.path == Path::kNvlink) {
      outcome.has_completed = true;
    } else if (flow_end.path == Path::kNic) {
      const gdaki::step::Queue queue(platform_, *flow_end.qp);
      outcome.has_completed = queue.poll_completed(flow_end.total_wqes) == gdaki::Status::kOk;
    }
  }
}

}  // namespace verbatim::model
