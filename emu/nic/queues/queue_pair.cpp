#include "emu/nic/queues/queue_pair.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "emu/nic/nic.hpp"
#include "emu/sim/prefetch.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;
using fabric::Packet;

bool may_move(QpState from, QpState to) {
  switch (to) {
    case QpState::kInit: return from == QpState::kReset || from == QpState::kInit;
    case QpState::kReadyToReceive: return from == QpState::kInit;
    case QpState::kReadyToSend: return from >= QpState::kReadyToReceive && from != QpState::kError;
    case QpState::kSendQueueError: return false;
    default: return true;
  }
}

}  // namespace

QueuePair::QueuePair(Nic& nic, std::uint32_t number, const QpSpec& spec, std::uint8_t generation)
    : nic_(nic),
      number_(number),
      generation_(generation),
      service_(spec.service),
      dma_(nic.keys_, nic.packets(), spec.pd, number),
      spec_(spec) {}

void QueuePair::modify(QpState next, const QpAttributes& attributes) {
  require(may_move(state_, next), EINVAL, "no such state transition");
  if (next == QpState::kError) return fail();
  require(attributes.max_reads <= kMostReads && attributes.max_responses <= kMostReads, EINVAL,
          "too many outstanding reads");
  require(attributes.timeout < 32 && attributes.min_rnr_timer < 32 && attributes.retry_count < 8 &&
              attributes.rnr_retry < 8,
          EINVAL, "a timer or retry count is out of range");
  if (next != QpState::kInit) {
    require(
        std::has_single_bit(attributes.mtu) && attributes.mtu >= 256 && attributes.mtu <= fabric::kLargestMtu,
        EINVAL, "bad path MTU");
    require(next != QpState::kReadyToReceive || nic_.gids().at(attributes.path.gid_index).has_value(), EINVAL,
            "no such source GID");
  }
  const QpState previous = std::exchange(state_, next);
  itinerary_ = {};
  attributes_ = attributes;
  attributes_.max_reads = std::max<std::uint8_t>(attributes.max_reads, 1);
  attributes_.max_responses = std::max<std::uint8_t>(attributes.max_responses, 1);
  if (next == QpState::kReadyToReceive) {
    if (is_datagram()) attributes_.mtu = nic_.spec().mtu;
    if (!is_connectionless()) route_ = nic_.route_for(attributes_.path);
    const bool connected_reliably = is_reliable() && !is_connectionless();
    route_.reorderable = connected_reliably && nic_.spec().out_of_order;
    keeps_early_packets_ = connected_reliably && (nic_.spec().out_of_order || nic_.spec().selective_repeat);
    responder_.start();
  } else if (next == QpState::kReadyToSend && previous != next) {
    requester_.start();
    wake();
  } else if (next == QpState::kReadyToSend && has_ip(route_.framing) && !is_connectionless()) {
    route_.udp_source_port = attributes.path.udp_source_port;
  }
}

void QueuePair::answer(const QueuePair& target, const Packet& request) {
  attributes_ = target.attributes_;
  attributes_.remote_qp = request.header.source_qp;
  attributes_.receive_psn = request.header.first_psn;
  attributes_.max_responses = kMostReads;
  itinerary_ = {};
  route_ = request.route;
  std::swap(route_.source, route_.destination);
  state_ = QpState::kReadyToReceive;
  responder_.start();
}

bool QueuePair::steer(const Path& path, std::uint32_t remote_qp) {
  const auto lane = [&] { return std::pair(route_.priority, route_.destination == nic_.id()); };
  const auto before = lane();
  itinerary_ = {};
  route_ = nic_.route_for(path);
  attributes_.remote_qp = remote_qp;
  if (lane() != before) schedule(nic_.now(), Event::kWake);
  return lane() == before;
}

void QueuePair::raise(AsyncEvent event) const {
  if (spec_.events != nullptr) spec_.events->async_event(event, number_);
}

void QueuePair::fail() {
  if (std::exchange(state_, QpState::kError) == QpState::kError) return;
  requester_.flush();
  responder_.flush();
  if (spec_.srq != 0) raise(AsyncEvent::kLastWqeReached);
}

void QueuePair::fail_send_queue() {
  if (is_reliable()) return fail();
  state_ = QpState::kSendQueueError;
  requester_.flush();
}

void QueuePair::check_source_gid() {
  itinerary_ = {};
  if (!is_connectionless() && !nic_.gids().at(attributes_.path.gid_index) && route_.destination != nic_.id())
    route_.destination = fabric::kNoHost;
}

std::uint32_t QueuePair::count_new_wqes() {
  const WqeIndex recorded = read_record(spec_, number_, Record::kSend).value_or(counted_);
  return count_wqes(spec_, std::exchange(counted_, recorded), recorded);
}

std::uint32_t QueuePair::unannounced_blocks() const {
  if (spec_.send_blocks == 0) return 0;
  const WqeIndex recorded = read_record(spec_, number_, Record::kSend).value_or(announced_);
  return WqeIndex(recorded.value() - announced_.value()).value();
}

void QueuePair::ring(Time delay) {
  if (spec_.send_blocks == 0 || state_ == QpState::kReset) return;
  if (nic_.observer() != nullptr) nic_.observer()->doorbell(*this);
  ++doorbells_under_way_;
  schedule(nic_.now() + delay + nic_.spec().profile.doorbell, Event::kDoorbell);
}

void QueuePair::schedule(Time time, Event event, std::uint16_t value) {
  nic_.schedule_for(*this, time, event, value);
}

// The index in the doorbell means different things to different senders; the record is the authority. A
// BlueFlame copy saves the fetch only if its WQE is all that the queue has to fetch.
void QueuePair::take_doorbell() {
  const WqeIndex before = announced_;
  announced_ = read_record(spec_, number_, Record::kSend).value_or(announced_);
  const bool in_hand = std::exchange(blueflame_, false) && doorbells_under_way_ == 1 &&
                       count_wqes(spec_, before, announced_) == 1;
  schedule(nic_.now() + (in_hand ? Time{} : nic_.spec().profile.wqe_fetch) + stall(), Event::kFetch,
           announced_.value());
}

Time QueuePair::stall() const { return nic_.stall(nic_.is_slow(number_) ? 0.75 : 0.1); }

void QueuePair::fire(Event event, std::uint16_t value) {
  switch (event) {
    case Event::kDoorbell: return take_doorbell();
    case Event::kFetch: --doorbells_under_way_; return requester_.post(WqeIndex(value));
    case Event::kWake:
      if (wake_at_ == nic_.now()) wake_at_ = kNever;
      return wake();
    case Event::kAckTimer: return requester_.timer_fired();
    case Event::kRequestGap: return responder_.gap_timer_fired();
    case Event::kResponseGap: return requester_.gap_timer_fired();
  }
}

void QueuePair::prefetch(bool for_response) const {
  sim::fetch_ahead(this, &requester_);
  for_response ? sim::fetch_ahead(&requester_, &responder_) : sim::fetch_ahead(&responder_, &spec_.pd);
}

void QueuePair::prefetch_beyond(bool for_response) const {
  if (for_response) return requester_.prefetch_oldest();
  sim::fetch_ahead(spec_.space, spec_.space + 1);
  nic_.keys().prefetch_last();
}

void QueuePair::receive(const Packet& packet) {
  // A QP in error stays silent, so its peer runs out of retries.
  if (state_ < QpState::kReadyToReceive || state_ == QpState::kError) return;
  if (packet.service != service_ && packet.opcode != Opcode::kCnp) return;
  if (is_datagram()) {
    if (packet.header.key == attributes_.qkey) responder_.receive(packet);
    return;
  }
  if (service_ == fabric::Service::kDc && spec_.is_dc_target())
    return nic_.dc_responders_.receive(*this, packet);
  // On InfiniBand one end may send a GRH and the other none.
  if (packet.route.source != route_.destination ||
      (packet.route.framing != route_.framing && !is_infiniband(route_.framing)))
    return;
  if (state_ == QpState::kReadyToReceive && !std::exchange(established_, true))
    raise(AsyncEvent::kCommunicationEstablished);
  const CongestionControl* control = nic_.spec().congestion_control.get();
  if (packet.opcode == Opcode::kCnp) {
    if (control != nullptr && !control->covers(route_.priority)) control = nullptr;
    if (nic_.observer() != nullptr) nic_.observer()->cnp_received(*this);
    ++(control != nullptr ? nic_.count().rp_cnp_handled : nic_.count().rp_cnp_ignored);
    if (control == nullptr) return;
    if (!limiter_) limiter_ = control->make_limiter(nic_.port().link().rate);
    return limiter_->notified(nic_.now());
  }
  if (packet.ecn == fabric::Ecn::kCongestionExperienced) {
    ++nic_.count().np_ecn_marked_roce_packets;
    if (control != nullptr && control->covers(packet.route.priority)) notify_congestion(*control);
  }
  if (!traits(packet.opcode).is_response()) return responder_.receive(packet);
  if (state_ == QpState::kReadyToSend) requester_.receive(packet);
}

void QueuePair::notify_congestion(const CongestionControl& control) {
  if (nic_.now() < next_cnp_at_) return;
  next_cnp_at_ = nic_.now() + control.cnp_interval();
  Packet* cnp = make_packet(Opcode::kCnp, {}, 0);
  control.classify_cnp(cnp->route);
  ++nic_.count().np_cnp_sent;
  send_now(cnp);
}

Packet* QueuePair::next_packet() {
  // The two roles take turns, so that a long read response cannot starve requests.
  requester_first_ = !requester_first_;
  Packet* packet = requester_first_ ? requester_.next_packet() : responder_.next_packet();
  if (packet == nullptr) packet = requester_first_ ? responder_.next_packet() : requester_.next_packet();
  if (packet == nullptr) return nullptr;
  if (route_.framing != fabric::Framing::kRoceV1 && !is_datagram()) packet->ecn = fabric::Ecn::kCapable;
  if (limiter_) limiter_->sent(nic_.now(), packet->wire_bytes);
  return packet;
}

bool QueuePair::may_send(Time not_before) {
  const Time now = nic_.now();
  const Time ready = limiter_ ? std::max(not_before, limiter_->ready_at(now)) : not_before;
  if (ready <= now) return true;
  if (ready < wake_at_) schedule(wake_at_ = ready, Event::kWake);
  return false;
}

Time QueuePair::read_latency(const Mapping& mapping, std::uint32_t bytes) const {
  const Profile& profile = nic_.spec().profile;
  return (mapping.on_gpu ? profile.gpu_read : profile.host_read) +
         profile.pcie.time_for(std::min(bytes, attributes_.mtu));
}

Packet* QueuePair::make_packet(Opcode opcode, fabric::Psn psn, std::uint32_t payload_bytes) {
  Packet* packet = nic_.packets().acquire();
  if (itinerary_.edition != nic_.edition()) itinerary_ = nic_.port().itinerary_for(route_);
  packet->route = route_;
  packet->itinerary = itinerary_.ports;
  packet->edition = itinerary_.edition;
  packet->wire_bytes = static_cast<std::uint16_t>(wire_size(route_, opcode, payload_bytes, service_));
  packet->payload_bytes = static_cast<std::uint16_t>(payload_bytes);
  packet->service = service_;
  packet->opcode = opcode;
  packet->destination_qp = attributes_.remote_qp;
  packet->psn = psn;
  packet->work.qp = number_;
  if (is_connectionless()) packet->header = requester_.header();
  return packet;
}

[[gnu::flatten]] void QueuePair::join_transmitter() { nic_.transmitter_for(route_).wake(*this); }

void QueuePair::send_now(Packet* packet) { nic_.transmitter_for(route_).send(packet); }

void QueuePair::complete(Completion completion) {
  const QueuePair& owner = spec_.dc_target != 0 ? *nic_.qp(spec_.dc_target) : *this;
  completion.qp = owner.number_;
  if (!is_datagram()) completion.remote_qp = attributes_.remote_qp;
  if (completion.cq == 0) {
    completion.cq = completion.of_requester() ? spec_.send_cq : spec_.receive_cq;
    completion.user_index = spec_.user_index;
  }
  nic_.complete(owner, completion);
}

}  // namespace verbatim::nic
