// The NIC's side that faces the host: commands, doorbells and CQEs.
#include "emu/nic/nic.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

namespace verbatim::nic {
namespace {

// The argument of a scheduled event, in 64 bits.
struct QpEvent {
  std::uint32_t qp;
  std::uint16_t value;
  std::uint8_t generation;
  QueuePair::Event event;
};

// A ConnectX's firmware hands out QP numbers from wherever it last stopped, so the first one is drawn at
// random, from an arbitrary range. This matters because QP numbers decide the UDP source port, and so the
// path under ECMP.
std::uint32_t draw_first_qp(sim::Random& random) {
  constexpr std::uint32_t kLowest = 0x100;
  constexpr std::uint32_t kRange = 0x10000;
  return kLowest + static_cast<std::uint32_t>(random.below(kRange));
}

void check_qp_queues(const QpSpec& spec) {
  const auto is_valid_size = [](std::uint32_t entries) {
    return entries == 0 || (std::has_single_bit(entries) && entries <= kMaxQueueEntries);
  };
  require(is_valid_size(spec.send_blocks) && is_valid_size(spec.receive_entries), EINVAL, "bad queue size");
  const bool is_valid_stride = std::has_single_bit(spec.receive_stride) &&
                               spec.receive_stride >= kSegmentBytes &&
                               spec.receive_stride <= kMaxReceiveWqeBytes;
  require(spec.receive_entries == 0 || is_valid_stride, EINVAL, "bad receive WQE size");
  require(spec.ring_bytes() == 0 || (spec.space->is_accessible(spec.ring, spec.ring_bytes()) &&
                                     spec.space->is_accessible(spec.doorbell_record, kDoorbellRecordBytes)),
          EFAULT, "the QP's memory is not mapped");
}

}  // namespace

Nic::Nic(fabric::Context& context, fabric::HostId host, std::shared_ptr<const NicSpec> spec)
    : Node(context, host, spec->profile.pipeline),
      resources_{.clock = context.scheduler,
                 .spec = *spec,
                 .counters = hardware_counters_,
                 .keys = keys_,
                 .fabric = context},
      first_qp_(draw_first_qp(random())),
      spec_owner_(std::move(spec)) {}

std::uint32_t Nic::create_cq(const CqSpec& spec) {
  const auto number = kFirstCq + static_cast<std::uint32_t>(cqs_.size());
  require(number <= fabric::k24Bits, ENOMEM, "no CQ number is left");
  cqs_.push_back(std::make_unique<CompletionQueue>(number, spec));
  return number;
}

CompletionQueue& Nic::cq(std::uint32_t number) {
  require(find_cq(number) != nullptr, EINVAL, "no such CQ");
  return *cqs_[number - kFirstCq];
}

void Nic::destroy_cq(std::uint32_t number) {
  require(cq(number).users == 0, EBUSY, "a QP still uses the CQ");
  cqs_[number - kFirstCq].reset();
}

std::uint32_t Nic::create_srq(const SrqSpec& spec) {
  const auto number = kFirstSrq + static_cast<std::uint32_t>(srqs_.size());
  require(number <= fabric::k24Bits, ENOMEM, "no SRQ number is left");
  CompletionQueue* xrc_cq = spec.xrcd != 0 ? &cq(spec.cq) : nullptr;
  srqs_.push_back(std::make_unique<SharedReceiveQueue>(number, spec));
  if (xrc_cq != nullptr) ++xrc_cq->users;
  return number;
}

SharedReceiveQueue& Nic::srq(std::uint32_t number) {
  require(find_srq(number) != nullptr, EINVAL, "no such SRQ");
  return *srqs_[number - kFirstSrq];
}

void Nic::destroy_srq(std::uint32_t number) {
  const SharedReceiveQueue& queue = srq(number);
  require(queue.users == 0, EBUSY, "a QP still uses the SRQ");
  if (queue.spec().xrcd != 0) --cq(queue.spec().cq).users;
  srqs_[number - kFirstSrq].reset();
}

std::uint32_t Nic::create_qp(const QpSpec& spec) {
  require(first_qp_ + qps_.size() < kMulticastQp, ENOMEM, "no QP number is left");
  check_qp_queues(spec);
  CompletionQueue* send_cq = spec.send_blocks > 0 ? &cq(spec.send_cq) : nullptr;
  SharedReceiveQueue* shared_queue = spec.srq != 0 ? &srq(spec.srq) : nullptr;
  require(shared_queue == nullptr || shared_queue->spec().xrcd == 0, EINVAL, "an XRC SRQ serves no other QP");
  require(shared_queue != nullptr || !spec.is_dc_target(), EINVAL, "a DC target needs an SRQ");
  if (spec.can_receive()) ++cq(spec.receive_cq).users;
  if (shared_queue != nullptr) ++shared_queue->users;
  if (send_cq != nullptr) ++send_cq->users;
  // This only makes the object. The checks above and the notice below make it a QP that software sees.
  const std::uint32_t number = add_hidden_qp(spec);
  if (observer_ != nullptr) observer_->created(*qps_.back());
  return number;
}

std::uint32_t Nic::add_hidden_qp(const QpSpec& spec) {
  const auto number = first_qp_ + static_cast<std::uint32_t>(qps_.size());
  qps_.push_back(std::make_unique<QueuePair>(*this, number, spec, /*generation=*/0));
  return number;
}

void Nic::remove_hidden_qp(std::uint32_t number) {
  remove_from_transmitters(existing_qp(number));
  qps_[number - first_qp_].reset();
}

void Nic::remove_from_transmitters(const QueuePair& qp) {
  wire_.remove(qp);
  if (loopback_) loopback_->remove(qp);
}

QueuePair& Nic::existing_qp(std::uint32_t number) {
  QueuePair* qp = find_qp(number);
  if (qp == nullptr) throw CommandError(EINVAL, "no such QP");
  return *qp;
}

// A reset replaces the object by one of the next generation. Pending events and CQEs of the old one are then
// ignored.
void Nic::modify_qp(std::uint32_t number, QpState next, const QpAttributes& attributes) {
  QueuePair& qp = existing_qp(number);
  if (next != QpState::kReset) return qp.modify(next, attributes);
  steering_.remove_dc_responders(number);
  remove_from_transmitters(qp);
  if (observer_ != nullptr) observer_->destroying(qp);
  std::unique_ptr<QueuePair>& slot = qps_[number - first_qp_];
  slot = std::make_unique<QueuePair>(*this, number, qp.spec(), qp.generation() + 1);
  if (observer_ != nullptr) observer_->created(*slot);
}

void Nic::destroy_qp(std::uint32_t number) {
  const QueuePair& qp = existing_qp(number);
  if (observer_ != nullptr) observer_->destroying(qp);
  if (qp.spec().send_blocks > 0) --cq(qp.spec().send_cq).users;
  if (qp.spec().can_receive()) --cq(qp.spec().receive_cq).users;
  if (qp.spec().srq != 0) --srq(qp.spec().srq).users;
  steering_.leave_all_groups(number);
  steering_.remove_dc_responders(number);
  remove_hidden_qp(number);
}

std::vector<const QueuePair*> Nic::qps() const {
  std::vector<const QueuePair*> existing;
  for (const auto& qp : qps_) {
    if (qp) existing.push_back(qp.get());
  }
  return existing;
}

// Hardware ignores a doorbell for a QP of another page. That is what protects processes from each other.
QueuePair* Nic::qp_of_doorbell(std::uint32_t uar, std::uint64_t control) const {
  // The second word of the control segment has the QP number in its upper 24 bits.
  const std::uint32_t qpn_ds = be32toh(static_cast<std::uint32_t>(control >> 32));
  QueuePair* qp = find_qp(qpn_ds >> 8);
  return qp != nullptr && qp->spec().uar == uar ? qp : nullptr;
}

void Nic::doorbell(std::uint32_t uar, std::uint64_t control) {
  if (QueuePair* qp = qp_of_doorbell(uar, control)) qp->ring_doorbell();
}

void Nic::blueflame(std::uint32_t uar, std::uint64_t control) {
  if (QueuePair* qp = qp_of_doorbell(uar, control)) qp->note_blueflame();
}

void Nic::doorbell_page(std::uint32_t uar, bool has_blueflame, Time* cpu_free_at) {
  for (const auto& qp : qps_) {
    if (!qp || qp->spec().uar != uar || qp->unannounced_blocks() == 0) continue;
    Time delay{};
    if (cpu_free_at != nullptr) {
      const Time start = std::max(*cpu_free_at, now());
      delay = start - now() + spec().profile.post;
      *cpu_free_at = start + qp->count_new_wqes() * spec().profile.post;
    }
    qp->ring_doorbell(delay);
    if (has_blueflame) qp->note_blueflame();
  }
}

void Nic::schedule_qp_event(const QueuePair& qp, Time time, QueuePair::Event event, std::uint16_t value) {
  const QpEvent argument{.qp = qp.number(), .value = value, .generation = qp.generation(), .event = event};
  schedule(time, handle_qp_event_, std::bit_cast<std::uint64_t>(argument));
}

void Nic::handle_qp_event(std::uint64_t argument) {
  const auto event = std::bit_cast<QpEvent>(argument);
  QueuePair* qp = find_qp(event.qp);
  if (qp != nullptr && qp->generation() == event.generation) qp->handle_event(event.event, event.value);
}

// Each event writes the oldest pending CQE, so CQEs stay in order even when the hostile schedule (a mode that
// adds random but legal delays) delays some events. The share that it delays is arbitrary.
void Nic::schedule_cqe(const QueuePair& qp, const Completion& completion) {
  pending_cqes_.push_back({.completion = completion, .qp_generation = qp.generation()});
  schedule(now() + spec().profile.cqe_write + hostile_delay(/*probability=*/0.1), write_next_cqe_);
}

void Nic::write_next_cqe(std::uint64_t /*unused*/) {
  const auto [completion, qp_generation] = pending_cqes_.pop_front();
  QueuePair* qp = find_qp(completion.qp);
  CompletionQueue* queue = find_cq(completion.cq);  // the CQ of an XRC SRQ may be destroyed before the QP
  if (qp == nullptr || qp->generation() != qp_generation || queue == nullptr) return;
  if (completion.syndrome != Syndrome::kNone) hardware_counters_.count_error(completion);
  if (!queue->write(completion, now())) {
    if (observer_ != nullptr) observer_->cq_overrun(*qp, completion.cq);
    if (qp->state() != QpState::kError) qp->raise_async_event(AsyncEvent::kQpFatal);
    return qp->fail();
  }
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(std::uint64_t{completion.qp} << 32 | std::uint64_t{completion.index.value()} << 16 |
              static_cast<std::uint64_t>(completion.syndrome) << 8 |
              static_cast<std::uint64_t>(completion.opcode));
  if (observer_ != nullptr) observer_->completed(*qp, completion);
  for (const std::uint32_t number : std::exchange(queue->waiting_qps, {})) {
    if (QueuePair* waiting = find_qp(number)) waiting->wake();
  }
}

}  // namespace verbatim::nic
