#include "emu/model/rank.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cstring>
#include <utility>

#include "device/detail/format.hpp"
#include "emu/sim/ensure.hpp"

namespace verbatim::model {
namespace {

using workloads::Channel;
using workloads::Flow;
using workloads::Path;
using workloads::Progress;
using workloads::Step;

// All flows of a rank share one range of payload addresses, which no pointer can equal.
constexpr memory::Address kPayload = std::uint64_t{1} << 62;
constexpr std::size_t kCqAlignment = 64;
// A receiver has only its signal, the word for other atomics, and a doorbell record that stays 0.
constexpr std::size_t kReceiverRecord = 16;
constexpr std::size_t kReceiverBytes = 32;

memory::Address address_of(const void* pointer) { return std::bit_cast<memory::Address>(pointer); }

gdaki::QueueLayout layout_of(const Flow& flow) {
  return {flow.queue_depth(), flow.path == Path::kSwitch ? flow.queue_depth() : 0, kCqAlignment,
          Platform::kOwnSendCq};
}

std::size_t memory_for(const Flow& flow, bool sends) {
  return sends && flow.path != Path::kNvlink ? layout_of(flow).ring_bytes() + layout_of(flow).state_bytes()
                                             : kReceiverBytes;
}

std::size_t memory_for(const workloads::Plan& plan, std::span<const Flow> flows) {
  std::size_t bytes = sizeof(SendCq);
  for (const workloads::End& end : plan.ends) bytes += memory_for(flows[end.flow], end.sends);
  return bytes;
}

}  // namespace

Rank::Rank(machine::Cluster& cluster, std::uint32_t rank, std::uint32_t owner, workloads::Plan plan,
           std::span<const Flow> flows, const workloads::Outcomes& outcomes)
    : Component(cluster.scheduler_of(cluster.host().nic_of_rank(rank))),
      cluster_(cluster),
      nic_(cluster.nic(cluster.host().nic_of_rank(rank))),
      platform_{nic_, nic_.allocate_uar()},
      space_(owner, 0, rank),
      memory_(memory_for(plan, flows)),
      plan_(std::move(plan)),
      outcomes_(outcomes),
      pd_(nic_.allocate_pd()),
      key_(add_region(
          {address_of(memory_.data()), memory_.size(), memory::Region::Kind::kOwned, false, memory_.data()})),
      payload_key_(add_region({kPayload, kPayload, memory::Region::Kind::kSizesOnly, true})),
      send_cq_(*new(memory_.data()) SendCq),
      send_cq_number_(nic_.create_cq(send_cq_.spec(space_))) {
  space_.set_listener(this);
  channels_.reserve(plan_.ends.size());
}

gdaki::BigEndian32 Rank::add_region(const memory::Region& region) {
  ensure(space_.map(region), "a model rank's regions are disjoint");
  return gdaki::big_endian(
      nic_.keys().add({&space_, pd_, region.base, region.size, region.base, nic::kAllAccess}));
}

std::uint32_t Rank::add_channel(const Flow& flow) {
  const workloads::End& end = plan_.ends[channels_.size()];
  std::byte* const base = &memory_[std::exchange(used_, used_ + memory_for(flow, end.sends))];
  Channel& channel = channels_.emplace_back(end.flow, flow);
  if (!end.sends) channel.signal = reinterpret_cast<std::uint64_t*>(base);
  if (flow.path == Path::kNvlink) return 0;
  nic::QpSpec spec{.space = &space_,
                   .pd = pd_,
                   .uar = platform_.uar,
                   .doorbell_record = address_of(base) + kReceiverRecord};
  if (!end.sends) return nic_.create_qp(spec);

  const gdaki::QueueLayout layout = layout_of(flow);
  spec.ring = address_of(base);
  spec.doorbell_record = spec.ring + layout.receive_record();
  spec.send_blocks = flow.queue_depth();
  spec.send_cq = send_cq_number_;
  spec.user_index = static_cast<std::uint32_t>(channels_.size() - 1);
  std::byte* const state = base + layout.ring_bytes();
  if (flow.path == Path::kSwitch) {
    spec.service = fabric::Service::kUd;
    spec.receive_cq = nic_.create_cq({.space = &space_,
                                      .ring = spec.ring + layout.receive_cqes(),
                                      .doorbell_record = spec.ring + layout.receive_cq_record(),
                                      .entries = spec.send_blocks,
                                      .ignore_overrun = true});
    spec.receive_entries = spec.send_blocks / gdaki::step::kDatagramSlots;
    spec.receive_stride *= gdaki::step::kDatagramSlots;
    new (state + layout.receive_state()) gdaki::WorkQueue(gdaki::describe_receives(layout, base));
  }
  const std::uint32_t qp = nic_.create_qp(spec);
  gdaki::format_rings(base, layout);
  channel.qp = new (state) gdaki::QueuePair(gdaki::describe_queue(layout, base, state));
  channel.qp->number = gdaki::big_endian(qp << 8);
  channel.qp->scratch.key = key_;
  if (flow.path == Path::kSwitch) join_switch(qp, flow);
  return qp;
}

nic::Path Rank::path_to(const nic::Gid& gid, std::uint16_t lid, const Flow& flow) const {
  return {.remote_gid = gid,
          .gid_index = nic_.gids().find(nic::GidKind::kIpv4V2).value_or(0),
          .traffic_class = static_cast<std::uint8_t>(flow.dscp() << 2),
          .service_level = flow.priority,
          .hop_limit = 255,
          .remote_lid = lid};
}

void Rank::make_ready(std::uint32_t qp, const nic::QpAttributes& attributes) {
  for (const auto state : {nic::QpState::kInit, nic::QpState::kReadyToReceive, nic::QpState::kReadyToSend})
    nic_.modify_qp(qp, state, attributes);
}

// As gdaki's ReductionQueue would, with the address vector that libmlx5 makes.
void Rank::join_switch(std::uint32_t qp, const Flow& flow) {
  namespace step = gdaki::step;
  const bool infiniband = nic_.is_infiniband();
  const nic::Path path =
      path_to(step::summing_group(flow.group, infiniband),
              infiniband ? step::kGroupLid : gdaki::udp_source_port(flow.group, step::kGroupQp), flow);
  nic::QpAttributes attributes;
  attributes.mtu = nic_.spec().mtu;
  attributes.qkey = step::kGroupQkey;
  make_ready(qp, attributes);
  nic_.attach(qp, path.remote_gid);

  constexpr std::uint32_t kHasGrh = 1U << 30;
  mlx5_wqe_av address{};
  address.key.qkey.qkey = htobe32(step::kGroupQkey);
  address.dqp_dct = htobe32(step::kGroupQp | MLX5_EXTENDED_UD_AV);
  address.stat_rate_sl = static_cast<std::uint8_t>(path.service_level << (infiniband ? 0 : 1));
  address.rlid = htobe16(path.remote_lid);
  if (!infiniband) std::ranges::copy(nic::mac_of(path.remote_gid), address.rmac);
  address.tclass = path.traffic_class;
  address.hop_limit = path.hop_limit;
  address.grh_gid_fl = htobe32(kHasGrh | std::uint32_t{path.gid_index} << 20);
  std::ranges::copy(path.remote_gid, address.rgid);
  step::Multicast& group = groups_.emplace_back(step::Multicast{{}, {kPayload, payload_key_}, 0, 0, 0});
  std::memcpy(group.address, &address, sizeof address);
  channels_.back().group = &group;
}

void Rank::connect(Opened own, Rank& peer, Opened theirs, const Flow& flow,
                   const workloads::Transport& transport) {
  Channel& channel = channels_[own.end];
  channel.remote_data = {kPayload, peer.payload_key_};
  channel.remote_signal = {address_of(peer.channels_[theirs.end].signal), peer.key_};
  if (flow.path == Path::kNvlink) {
    peers_[own.end] = &peer;
    return;
  }
  nic::QpAttributes attributes;
  attributes.path = path_to(nic::gid_of(peer.nic_.id(), true), nic::lid_of(peer.nic_.id()), flow);
  attributes.path.udp_source_port =
      flow.source_port != 0 ? flow.source_port : gdaki::udp_source_port(own.qp, theirs.qp);
  attributes.remote_qp = theirs.qp;
  attributes.mtu = std::min(nic_.spec().mtu, peer.nic_.spec().mtu);
  attributes.access = nic::kAllAccess;
  attributes.timeout = transport.ack_timeout;
  attributes.retry_count = transport.retry_count;
  attributes.max_reads = attributes.max_responses = nic::kMostReads;
  make_ready(own.qp, attributes);
}

void Rank::start() {
  platform_.epoch = now();
  executor_ = {{plan_.steps.data(),
                plan_.lanes.data(),
                static_cast<std::uint32_t>(plan_.lanes.size()),
                channels_.data(),
                {kPayload, payload_key_},
                outcomes_},
               0};
  schedule(now(), step_);
}

void Rank::written() {
  send_cq_.poll(channels_);
  if (std::exchange(asleep_, false)) schedule(now(), step_);
}

void Rank::landed(memory::Address end) {
  if (end < kPayload + workloads::kWatchedWindows) return;
  ++*channels_[((end - kPayload - workloads::kWatchedWindows) >> workloads::kLogWatchedWindow) - 1].signal;
  written();
}

// The lane waits until its stores have been acknowledged, as a kernel's fence would. Then it stores the
// signal.
void Rank::store_to_peer(workloads::Lane& lane) {
  const Step& step = plan_.steps[lane.next];
  Rank& peer = *peers_.at(step.index);
  const auto transfers = std::make_shared<gpu::Transfers>();
  transfers->progress = [this, &lane, &step, &peer, &pending = transfers->storing] {
    if (pending > 0) return;
    if (step.kind != Step::Kind::kPut) {
      ++*gdaki::pointer<std::uint64_t>({channels_[step.index].remote_signal.address, {}});
      peer.written();
    }
    executor_.resume(platform_, lane);
    written();
  };
  cluster_.nvlink_of(space_.rank())
      .start({space_.rank(), peer.space_.rank(), std::max(step.amount, sizeof(std::uint64_t)), true}, now(),
             transfers);
}

// `alarm_ns` is 0 unless it is an alarm that rings.
void Rank::step(std::uint64_t alarm_ns) {
  if (alarm_ns == alarm_ns_) alarm_ns_ = Progress::kNoAlarm;
  Progress progress = executor_.advance(platform_);
  for (; progress.work != nullptr; progress = executor_.advance(platform_)) store_to_peer(*progress.work);
  asleep_ = progress.polls || (!progress.done && !peers_.empty());
  if (progress.alarm_ns >= alarm_ns_) return;
  alarm_ns_ = progress.alarm_ns;
  schedule(now() + static_cast<std::int64_t>(alarm_ns_ - platform_.now_ns()) * 1ns, step_, alarm_ns_);
}

void Rank::finish() {
  for (const Channel& channel : channels_) {
    workloads::FlowOutcome& outcome = outcomes_.flows[channel.flow];
    if (channel.signal != nullptr) {
      outcome.arrived = *channel.signal >= channel.signals;
    } else if (channel.path != Path::kSwitch) {
      outcome.departed =
          channel.path == Path::kNvlink ||
          gdaki::step::Queue(platform_, *channel.qp).reached(channel.wqes) == gdaki::Status::kOk;
    }
  }
}

}  // namespace verbatim::model
