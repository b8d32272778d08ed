#include "emu/nic/qp/queue_pair.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {
namespace {

using fabric::Packet;

// The QP state diagram: InfiniBand specification, volume 1, section 10.3.1.
bool is_valid_transition(QpState from, QpState to) {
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
    : QpContext(nic.resources(), number, spec),
      nic_(nic),
      transport_(kind_.make(*this)),
      generation_(generation),
      is_dc_target_(spec.is_dc_target()) {}

void QueuePair::check_attributes(QpState next, const QpAttributes& attributes) const {
  constexpr unsigned kMaxTimerCode = 31;
  constexpr unsigned kMaxRetries = 7;
  require(attributes.max_reads <= kMaxReads && attributes.max_responses <= kMaxReads, EINVAL,
          "too many outstanding reads");
  require(attributes.timeout <= kMaxTimerCode && attributes.min_rnr_timer <= kMaxTimerCode &&
              attributes.retry_count <= kMaxRetries && attributes.rnr_retry <= kMaxRetries,
          EINVAL, "a timer or retry count is out of range");
  if (next == QpState::kInit) return;
  require(
      std::has_single_bit(attributes.mtu) && attributes.mtu >= kMinMtu && attributes.mtu <= fabric::kMaxMtu,
      EINVAL, "bad path MTU");
  if (next == QpState::kReadyToReceive)
    require(nic_.gids().at(attributes.path.gid_index).has_value(), EINVAL, "no such source GID");
}

void QueuePair::modify(QpState next, const QpAttributes& attributes) {
  require(is_valid_transition(state_, next), EINVAL, "no such state transition");
  if (next == QpState::kError) return fail();
  check_attributes(next, attributes);
  const QpState previous = std::exchange(state_, next);
  attributes_ = attributes;
  attributes_.max_reads = std::max<std::uint8_t>(attributes.max_reads, 1);
  attributes_.max_responses = std::max<std::uint8_t>(attributes.max_responses, 1);

  fabric::Route route = route_;
  if (next == QpState::kReadyToReceive) {
    if (is_datagram()) attributes_.mtu = nic_spec().mtu;
    if (!is_connectionless()) route = route_for(attributes_.path);
    route.is_reorderable = is_reliable() && !is_connectionless() && nic_spec().out_of_order;
    transport_->start_receiving();
  } else if (next == QpState::kReadyToSend && previous != next) {
    transport_->start_sending();
    wake();
  } else if (next == QpState::kReadyToSend && has_ip(route.framing) && !is_connectionless()) {
    route.udp_source_port = attributes.path.udp_source_port;  // as mlx5dv_modify_qp_udp_sport does
  }
  set_route(route);
}

void QueuePair::accept_dc_connection(const QueuePair& target, const Packet& request) {
  attributes_ = target.attributes_;
  attributes_.remote_qp = request.rdma().source_qp;
  attributes_.receive_psn = request.rdma().dc.first_psn;
  attributes_.max_responses = kMaxReads;
  fabric::Route route_back = request.route;
  std::swap(route_back.source, route_back.destination);
  set_route(route_back);
  state_ = QpState::kReadyToReceive;
  transport_->start_receiving();
}

void QueuePair::set_route(const fabric::Route& route) {
  route_ = route;
  cached_path_ = {};
}

fabric::Route QueuePair::route_for(const Path& path) const { return nic_.route_for(path); }

bool QueuePair::set_destination(const Path& path, std::uint32_t remote_qp) {
  const fabric::Route route = route_for(path);
  const auto is_loopback = [&](const fabric::Route& candidate) { return candidate.destination == nic_.id(); };
  const bool is_same_queue = route.priority == route_.priority && is_loopback(route) == is_loopback(route_);
  set_route(route);
  attributes_.remote_qp = remote_qp;
  if (!is_same_queue) schedule(now(), Event::kWake);
  return is_same_queue;
}

void QueuePair::check_source_gid() {
  if (is_connectionless() || nic_.gids().at(attributes_.path.gid_index) || route_.destination == nic_.id())
    return;
  fabric::Route dead_end = route_;
  dead_end.destination = fabric::kNoHost;
  set_route(dead_end);
}

void QueuePair::raise_async_event(AsyncEvent event) {
  if (spec_.events != nullptr) spec_.events->async_event(event, number_);
}

void QueuePair::flush_send_queue() {
  transport_->flush_sends();
  send_queue_.flush();
}

[[gnu::noinline]] void QueuePair::fail() {
  if (std::exchange(state_, QpState::kError) == QpState::kError) return;
  flush_send_queue();
  receive_queue_.flush();
  if (spec_.srq != 0) raise_async_event(AsyncEvent::kLastWqeReached);
}

void QueuePair::fail_send_queue() {
  state_ = QpState::kSendQueueError;
  flush_send_queue();
}

std::uint32_t QueuePair::count_new_wqes() {
  const WqeIndex recorded = read_doorbell_record(spec_, number_, DoorbellCounter::kSend).value_or(counted_);
  return count_wqes(spec_, std::exchange(counted_, recorded), recorded);
}

std::uint32_t QueuePair::unannounced_blocks() const {
  if (spec_.send_blocks == 0) return 0;
  return read_doorbell_record(spec_, number_, DoorbellCounter::kSend)
      .value_or(announced_)
      .distance_from(announced_);
}

void QueuePair::ring_doorbell(Time extra_delay) {
  if (spec_.send_blocks == 0 || state_ == QpState::kReset) return;
  if (Observer* observer = nic_.observer()) observer->doorbell(*this);
  ++doorbells_in_flight_;
  schedule(now() + extra_delay + nic_spec().profile.doorbell, Event::kDoorbellArrived);
}

// Libraries disagree on what the index in a doorbell means, so the NIC trusts the doorbell record instead. A
// WQE that came with the doorbell, by BlueFlame, saves the fetch only if no other WQE is to be fetched.
void QueuePair::doorbell_arrived() {
  const WqeIndex previous = announced_;
  announced_ = read_doorbell_record(spec_, number_, DoorbellCounter::kSend).value_or(announced_);
  const bool has_wqe = std::exchange(has_blueflame_wqe_, false) && doorbells_in_flight_ == 1 &&
                       count_wqes(spec_, previous, announced_) == 1;
  const Time fetch_time = has_wqe ? Time{} : nic_spec().profile.wqe_fetch;
  schedule(now() + fetch_time + hostile_fetch_delay(), Event::kWqesFetched, announced_.value());
}

void QueuePair::wqes_fetched(WqeIndex producer) {
  --doorbells_in_flight_;
  if (!send_queue_.advance_producer(producer)) return;
  if (state_ >= QpState::kSendQueueError) return flush_send_queue();
  wake();
}

// The hostile schedule (a mode that adds random but legal delays) picks some QPs to be slow for the whole
// run, and delays their fetches more often. Both probabilities are arbitrary.
Time QueuePair::hostile_fetch_delay() { return nic_.hostile_delay(nic_.is_slow_part(number_) ? 0.75 : 0.1); }

void QueuePair::schedule(Time time, Event event, std::uint16_t value) {
  nic_.schedule_qp_event(*this, time, event, value);
}

void QueuePair::handle_event(Event event, std::uint16_t value) {
  switch (event) {
    case Event::kDoorbellArrived: return doorbell_arrived();
    case Event::kWqesFetched: return wqes_fetched(WqeIndex(value));
    case Event::kWake:
      if (wake_at_ == now()) wake_at_ = kNever;
      return wake();
    case Event::kTransportTimer: return transport_->timer_expired(static_cast<TimerId>(value));
  }
}

void QueuePair::receive_congestion_notification() {
  if (Observer* observer = nic_.observer()) observer->cnp_received(*this);
  const CongestionControl* control = nic_spec().congestion_control.get();
  if (control == nullptr || !control->covers(route_.priority)) {
    ++counters().rp_cnp_ignored;
    return;
  }
  ++counters().rp_cnp_handled;
  if (!rate_limiter_) rate_limiter_ = control->make_limiter(nic_.port().link().rate);
  rate_limiter_->notified(now());
}

bool QueuePair::receive_congestion_mark(const Packet& packet) {
  ++counters().np_ecn_marked_roce_packets;
  const CongestionControl* control = nic_spec().congestion_control.get();
  if (control == nullptr || !control->covers(packet.route.priority) || now() < next_notification_at_)
    return false;
  next_notification_at_ = now() + control->cnp_interval();
  ++counters().np_cnp_sent;
  return true;
}

Packet* QueuePair::next_packet() {
  Packet* packet = transport_->next_packet();
  if (packet == nullptr) {
    is_in_transmit_queue_ = false;
  } else if (rate_limiter_) {
    rate_limiter_->sent(now(), packet->wire_bytes);
  }
  return packet;
}

void QueuePair::wake() {
  if (!std::exchange(is_in_transmit_queue_, true)) nic_.transmitter_for(route_).add(*this);
}

bool QueuePair::may_send(Time not_before) {
  const Time ready_at = rate_limiter_ ? std::max(not_before, rate_limiter_->ready_at(now())) : not_before;
  if (ready_at <= now()) return true;
  if (ready_at < wake_at_) {
    wake_at_ = ready_at;
    schedule(ready_at, Event::kWake);
  }
  return false;
}

Packet* QueuePair::new_packet() {
  if (cached_path_.route_epoch != nic_.context().route_epoch) cached_path_ = nic_.port().trace_path(route_);
  Packet* packet = packets().acquire();
  packet->route = route_;
  packet->cached_path = cached_path_;
  packet->work.qp = number_;
  return packet;
}

void QueuePair::send_now(Packet* packet) { nic_.transmitter_for(route_).send_control_packet(packet); }

// A DC target answers each initiator through a hidden QP, which software never sees. The CQEs of such a QP
// carry the target's number.
void QueuePair::complete(Completion completion) {
  const QueuePair& owner = spec_.dc_target != 0 ? *nic_.find_qp(spec_.dc_target) : *this;
  completion.qp = owner.number_;
  if (!is_datagram()) completion.remote_qp = attributes_.remote_qp;
  if (completion.cq == 0) {
    completion.cq = completion.is_for_send_queue() ? spec_.send_cq : spec_.receive_cq;
    completion.user_index = spec_.user_index;
  }
  nic_.schedule_cqe(owner, completion);
}

std::uint32_t QueuePair::next_dc_connection() { return nic_.allocate_dc_connection(); }

CompletionQueue* QueuePair::find_cq(std::uint32_t number) {
  CompletionQueue* cq = nic_.find_cq(number);
  return cq != nullptr && cq->space() == spec_.space ? cq : nullptr;
}

SharedReceiveQueue* QueuePair::find_srq(std::uint32_t number) { return nic_.find_srq(number); }

void QueuePair::report_fetch(const SendWqe& wqe) {
  if (Observer* observer = nic_.observer()) observer->fetched(*this, wqe);
}

void QueuePair::report_retransmission() {
  if (Observer* observer = nic_.observer()) observer->retransmitted(*this);
}

void QueuePair::report_execution(const Packet& request, const ScatterList* receive, std::uint64_t offset) {
  if (Observer* observer = nic_.observer()) observer->executing(*this, request, receive, offset);
}

}  // namespace verbatim::nic
