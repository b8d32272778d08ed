#include "emu/model/ranks.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "device/format.hpp"
#include "emu/sim/ensure.hpp"
#include "workloads/executor.hpp"

namespace verbatim::model {
namespace {

using workloads::Channel;
using workloads::Flow;
using workloads::Progress;

// All flows of a rank share one range of payload addresses, which no pointer can equal.
constexpr memory::Address kPayload = std::uint64_t{1} << 62;
constexpr std::size_t kCqAlignment = 64;

// One event runs at a time, so plain accesses do.
struct Platform {
  static constexpr bool kShared = false;
  static std::uint64_t load(const std::uint64_t* word) { return *word; }
  static void store(std::uint64_t* word, std::uint64_t value) { *word = value; }
  static void release(std::uint32_t* word, std::uint32_t value) { *word = value; }
  static void raise(std::uint64_t* word, std::uint64_t value) { *word = std::max(*word, value); }
  static std::uint32_t peek(const std::uint32_t* word) { return *word; }
  template <class T>
  static T acquire(const T* word) {
    return *word;
  }
  static void fence(bool /*system*/) {}
  static void publish(std::uint32_t* word, std::uint32_t value) { *word = value; }
  void ring(std::uint64_t* /*doorbell*/, gdaki::BigEndian32 first, gdaki::BigEndian32 second) const {
    nic.doorbell(uar, std::uint64_t{second.bits} << 32 | first.bits);
  }
  void blueflame(std::uint64_t* doorbell, const gdaki::WqeSegment* wqe) const {
    ring(doorbell, wqe->first, wqe->second);
  }
  std::uint64_t now_ns() const { return static_cast<std::uint64_t>((nic.now() - epoch) / 1ns); }

  nic::Nic& nic;
  std::uint32_t uar;
  Time epoch{};
};

gdaki::QueueLayout layout_of(const Flow& flow) { return {flow.queue_depth(), 0, kCqAlignment}; }

// A sender has its queue; a receiver only its signal word, and a doorbell record that stays 0.
std::size_t memory_for(const Flow& flow, bool sends) {
  return sends ? layout_of(flow).ring_bytes() + layout_of(flow).state_bytes() : sizeof(gdaki::WqeSegment);
}

}  // namespace

class Rank final : sim::Component, memory::Listener {
 public:
  Rank(machine::Cluster& cluster, std::uint32_t rank, std::uint32_t owner, std::size_t bytes,
       std::span<workloads::Outcome> outcomes)
      : Component(cluster.scheduler_of(cluster.host().nic_of_rank(rank))),
        nic_(cluster.nic(cluster.host().nic_of_rank(rank))),
        platform_{nic_, nic_.allocate_uar()},
        space_(owner, 0, rank),
        memory_(bytes),
        outcomes_(outcomes),
        pd_(nic_.allocate_pd()),
        key_(add_region(
            {address_of(memory_.data()), bytes, memory::Region::Kind::kOwned, false, memory_.data()})),
        payload_key_(add_region({kPayload, kPayload, memory::Region::Kind::kSizesOnly, true})) {
    space_.set_listener(this);
  }

  std::uint32_t open(const Flow& flow, std::uint32_t index, bool sends) {
    std::byte* const base = &memory_[used_];
    used_ += memory_for(flow, sends);
    nic::QpSpec spec{
        .space = &space_, .pd = pd_, .uar = platform_.uar, .doorbell_record = address_of(base) + 8};
    Channel& channel = channels_.emplace_back();
    channel = {index, sends, flow.bytes, flow.start_ns, nullptr, {kPayload, payload_key_}, nullptr, {}, {}};
    if (!sends) {
      channel.signal = reinterpret_cast<std::uint64_t*>(base);
      return nic_.create_qp(spec);
    }
    const gdaki::QueueLayout layout = layout_of(flow);
    spec.ring = address_of(base);
    spec.doorbell_record = spec.ring + layout.receive_record();
    spec.send_blocks = flow.queue_depth();
    spec.send_cq = nic_.create_cq({.space = &space_,
                                   .ring = spec.ring + layout.send_cqes(),
                                   .doorbell_record = spec.ring + layout.send_cq_record(),
                                   .entries = spec.send_blocks,
                                   .ignore_overrun = true});
    const std::uint32_t qp = nic_.create_qp(spec);
    std::byte* const state = base + layout.ring_bytes();
    gdaki::format_rings(base, layout);
    channel.qp = new (state) gdaki::QueuePair(gdaki::describe_queue(layout, base, state));
    channel.qp->number = gdaki::big_endian(qp << 8);
    channel.qp->scratch.key = key_;
    return qp;
  }

  // Connects the channels that the two ranks opened last, as gdaki::Queue::connect would.
  void connect(std::uint32_t qp, const Rank& peer, std::uint32_t peer_qp, const Flow& flow,
               const workloads::Transport& transport) {
    channels_.back().remote_data = {kPayload, peer.payload_key_};
    channels_.back().remote_signal = {address_of(peer.channels_.back().signal), peer.key_};
    nic::QpAttributes attributes;
    attributes.path = {.remote_gid = nic::gid_of(peer.nic_.id(), true),
                       .udp_source_port = gdaki::udp_source_port(qp, peer_qp),
                       .gid_index = nic_.gids().find(nic::GidKind::kIpv4V2).value_or(0),
                       .traffic_class = static_cast<std::uint8_t>(flow.dscp() << 2),
                       .service_level = flow.priority,
                       .hop_limit = 255,
                       .remote_lid = nic::lid_of(peer.nic_.id())};
    attributes.remote_qp = peer_qp;
    attributes.mtu = std::min(nic_.spec().mtu, peer.nic_.spec().mtu);
    attributes.access = nic::kAllAccess;
    attributes.timeout = transport.ack_timeout;
    attributes.retry_count = transport.retry_count;
    for (const auto state :
         {nic::QpState::kInit, nic::QpState::kReadyToReceive, nic::QpState::kReadyToSend}) {
      nic_.modify_qp(qp, state, attributes);
    }
  }

  void start() {
    steps_ = workloads::plan(std::move(channels_));
    platform_.epoch = now();
    executor_ = {steps_.data(), static_cast<std::uint32_t>(steps_.size()), 0};
    schedule(now(), step_);
  }

 private:
  static memory::Address address_of(const void* pointer) { return std::bit_cast<memory::Address>(pointer); }

  gdaki::BigEndian32 add_region(const memory::Region& region) {
    ensure(space_.map(region), "a model rank's regions are disjoint");
    return gdaki::big_endian(
        nic_.keys().add({&space_, pd_, region.base, region.size, region.base, nic::kAllAccess}));
  }

  void written() override {
    if (std::exchange(blocked_, false)) schedule(now(), step_);
  }

  void step(std::uint64_t /*unused*/) {
    Progress progress = executor_.advance(platform_);
    for (; progress.kind == Progress::Kind::kArrived; progress = executor_.advance(platform_)) {
      outcomes_[progress.channel->flow].arrived = 1;
    }
    blocked_ = progress.kind == Progress::Kind::kBlocked;
    if (progress.kind == Progress::Kind::kSleep)
      schedule(now() + static_cast<std::int64_t>(progress.sleep_ns) * 1ns, step_);
  }

  nic::Nic& nic_;
  Platform platform_;
  memory::AddressSpace space_;
  std::vector<std::byte> memory_;
  std::size_t used_ = 0;
  std::span<workloads::Outcome> outcomes_;
  std::uint32_t pd_;
  gdaki::BigEndian32 key_;
  gdaki::BigEndian32 payload_key_;
  std::vector<Channel> channels_;
  std::vector<workloads::Step> steps_;
  workloads::Executor executor_{nullptr, 0, 0};
  bool blocked_ = false;
  sim::Callback<Rank, &Rank::step> step_{*this};
};

Ranks::Ranks(machine::Cluster& cluster, std::span<const Flow> flows, const workloads::Transport& transport,
             std::uint32_t owner)
    : outcomes_(flows.size()) {
  std::map<std::uint32_t, std::size_t> bytes;
  for (const Flow& flow : flows) {
    bytes[flow.source] += memory_for(flow, true);
    bytes[flow.destination] += memory_for(flow, false);
  }
  for (const auto& [rank, size] : bytes)
    ranks_[rank] = std::make_unique<Rank>(cluster, rank, owner, size, outcomes_);
  for (std::uint32_t index = 0; index < flows.size(); ++index) {
    const Flow& flow = flows[index];
    Rank& sender = *ranks_[flow.source];
    Rank& receiver = *ranks_[flow.destination];
    const std::uint32_t sending = outcomes_[index].qp = sender.open(flow, index, true);
    const std::uint32_t receiving = receiver.open(flow, index, false);
    sender.connect(sending, receiver, receiving, flow, transport);
    receiver.connect(receiving, sender, sending, flow, transport);
  }
}

Ranks::~Ranks() = default;

void Ranks::start() {
  for (const auto& [number, rank] : ranks_) rank->start();
}

}  // namespace verbatim::model
