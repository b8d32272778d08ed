#include "emu/nic/nic.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

namespace verbatim::nic {
namespace {

struct QpEvent {
  std::uint32_t qp;
  std::uint16_t value;
  std::uint8_t generation;
  QueuePair::Event event;
};

bool valid_queue_size(std::uint32_t entries) {
  return entries == 0 || (std::has_single_bit(entries) && entries <= kMostQueueEntries);
}

}  // namespace

// Firmware hands out QP numbers from wherever it last stopped, and they feed the UDP source port.
Nic::Nic(fabric::Medium& medium, fabric::HostId host, std::shared_ptr<const NicSpec> spec)
    : Node(medium, host, spec->profile.pipeline),
      spec_(*spec),
      first_qp_(0x100 + static_cast<std::uint32_t>(random().below(0x10000))),
      shared_spec_(std::move(spec)) {}

CompletionQueue& Nic::cq(std::uint32_t number) {
  require(number - kFirstCq < cqs_.size() && cqs_[number - kFirstCq], EINVAL, "no such CQ");
  return *cqs_[number - kFirstCq];
}

CompletionQueue* Nic::find_cq(std::uint32_t number, const memory::AddressSpace* owner) {
  CompletionQueue* found = number - kFirstCq < cqs_.size() ? cqs_[number - kFirstCq].get() : nullptr;
  return found != nullptr && found->space() == owner ? found : nullptr;
}

QueuePair& Nic::existing_qp(std::uint32_t number) {
  QueuePair* pair = qp(number);
  if (pair == nullptr) throw CommandError(EINVAL, "no such QP");
  return *pair;
}

std::uint32_t Nic::create_cq(const CqSpec& spec) {
  require(kFirstCq + cqs_.size() < 1U << 24, ENOMEM, "no CQ number is left");
  cqs_.push_back(std::make_unique<CompletionQueue>(kFirstCq + static_cast<std::uint32_t>(cqs_.size()), spec));
  return kFirstCq + static_cast<std::uint32_t>(cqs_.size()) - 1;
}

void Nic::destroy_cq(std::uint32_t number) {
  require(cq(number).users == 0, EBUSY, "a QP still uses the CQ");
  cqs_[number - kFirstCq].reset();
}

std::uint32_t Nic::create_srq(const SrqSpec& spec) {
  const auto number = kFirstSrq + static_cast<std::uint32_t>(srqs_.size());
  require(number < 1U << 24, ENOMEM, "no SRQ number is left");
  CompletionQueue* own = spec.xrcd != 0 ? &cq(spec.cq) : nullptr;
  srqs_.push_back(std::make_unique<SharedReceiveQueue>(number, spec));
  if (own != nullptr) ++own->users;
  return number;
}

SharedReceiveQueue& Nic::srq(std::uint32_t number) {
  require(find_srq(number) != nullptr, EINVAL, "no such SRQ");
  return *srqs_[number - kFirstSrq];
}

void Nic::destroy_srq(std::uint32_t number) {
  require(srq(number).users == 0, EBUSY, "a QP still uses the SRQ");
  if (srq(number).spec().xrcd != 0) --cq(srq(number).spec().cq).users;
  srqs_[number - kFirstSrq].reset();
}

std::uint32_t Nic::create_qp(const QpSpec& spec) {
  require(first_qp_ + qps_.size() < 0xffffff, ENOMEM, "no QP number is left");
  require(valid_queue_size(spec.send_blocks) && valid_queue_size(spec.receive_entries), EINVAL,
          "bad queue size");
  require(
      spec.receive_entries == 0 || (std::has_single_bit(spec.receive_stride) && spec.receive_stride >= 16 &&
                                    spec.receive_stride <= kLargestReceiveWqe),
      EINVAL, "bad receive WQE size");
  require(spec.ring_bytes() == 0 || (spec.space->reachable(spec.ring, spec.ring_bytes()) &&
                                     spec.space->reachable(spec.doorbell_record, 8)),
          EFAULT, "the QP's memory is not mapped");
  CompletionQueue* send = spec.send_blocks > 0 ? &cq(spec.send_cq) : nullptr;
  SharedReceiveQueue* shared = spec.srq != 0 ? &srq(spec.srq) : nullptr;
  require(shared == nullptr || shared->spec().xrcd == 0, EINVAL, "an XRC SRQ serves no other QP");
  require(shared != nullptr || !spec.is_dc_target(), EINVAL, "a DC target needs an SRQ");
  if (spec.receives()) ++cq(spec.receive_cq).users;
  if (shared != nullptr) ++shared->users;
  if (send != nullptr) ++send->users;
  const std::uint32_t number = add_qp(spec);
  if (observer_ != nullptr) observer_->created(*qp(number));
  return number;
}

std::uint32_t Nic::add_qp(const QpSpec& spec) {
  const auto number = first_qp_ + static_cast<std::uint32_t>(qps_.size());
  qps_.push_back(std::make_unique<QueuePair>(*this, number, spec, 0));
  return number;
}

void Nic::remove_qp(std::uint32_t number) {
  remove_from_transmitter(*qp(number));
  qps_[number - first_qp_].reset();
}

void Nic::remove_from_transmitter(const QueuePair& qp) {
  wire_.forget(qp);
  if (loopback_) loopback_->forget(qp);
}

void Nic::modify_qp(std::uint32_t number, QpState next, const QpAttributes& attributes) {
  QueuePair* pair = &existing_qp(number);
  if (next != QpState::kReset) return pair->modify(next, attributes);
  dc_responders_.remove(number);
  remove_from_transmitter(*pair);
  if (observer_ != nullptr) observer_->destroying(*pair);
  qps_[number - first_qp_] = std::make_unique<QueuePair>(*this, number, pair->spec(), pair->generation() + 1);
  if (observer_ != nullptr) observer_->created(*qp(number));
}

void Nic::destroy_qp(std::uint32_t number) {
  const QueuePair* pair = &existing_qp(number);
  if (observer_ != nullptr) observer_->destroying(*pair);
  if (pair->spec().send_blocks > 0) --cq(pair->spec().send_cq).users;
  if (pair->spec().receives()) --cq(pair->spec().receive_cq).users;
  if (pair->spec().srq != 0) --srq(pair->spec().srq).users;
  for (const auto& [group, members] : attached_) leave(number, group);
  dc_responders_.remove(number);
  remove_qp(number);
}

std::vector<const QueuePair*> Nic::qps() const {
  std::vector<const QueuePair*> live;
  for (const auto& pair : qps_) {
    if (pair) live.push_back(pair.get());
  }
  return live;
}

// Hardware ignores a doorbell on another QP's page: that is what protects processes from each other.
QueuePair* Nic::rung_by(std::uint32_t uar, std::uint64_t control) const {
  QueuePair* pair = qp(be32toh(static_cast<std::uint32_t>(control >> 32)) >> 8);
  return pair != nullptr && pair->spec().uar == uar ? pair : nullptr;
}

void Nic::doorbell(std::uint32_t uar, std::uint64_t control) {
  if (QueuePair* pair = rung_by(uar, control)) pair->ring();
}

void Nic::blueflame(std::uint32_t uar, std::uint64_t control) {
  if (QueuePair* pair = rung_by(uar, control)) pair->note_blueflame();
}

void Nic::doorbell_page(std::uint32_t uar, bool blueflame, Time* cpu_free) {
  for (const auto& pair : qps_) {
    if (!pair || pair->spec().uar != uar || pair->unannounced_blocks() == 0) continue;
    Time delay{};
    if (cpu_free != nullptr) {
      const Time start = std::max(*cpu_free, now());
      delay = start - now() + spec_.profile.post;
      *cpu_free = start + pair->count_new_wqes() * spec_.profile.post;
    }
    pair->ring(delay);
    if (blueflame) pair->note_blueflame();
  }
}

void Nic::schedule_for(const QueuePair& qp, Time time, QueuePair::Event event, std::uint16_t value) {
  schedule(time, qp_event_,
           std::bit_cast<std::uint64_t>(QpEvent{qp.number(), value, qp.generation(), event}));
}

void Nic::qp_event(std::uint64_t argument) {
  const auto event = std::bit_cast<QpEvent>(argument);
  QueuePair* pair = qp(event.qp);
  if (pair != nullptr && pair->generation() == event.generation) pair->fire(event.event, event.value);
}

void Nic::complete(const QueuePair& qp, const Completion& completion) {
  pending_cqes_.push_back({completion, qp.generation()});
  schedule(now() + spec_.profile.cqe_write + stall(0.1), write_cqe_);
}

void Nic::write_cqe(std::uint64_t /*unused*/) {
  const auto [completion, generation] = pending_cqes_.pop_front();
  QueuePair* pair = qp(completion.qp);
  if (pair == nullptr || pair->generation() != generation) return;
  const std::uint32_t number = completion.cq;
  if (!cqs_[number - kFirstCq]) return;  // that of an XRC SRQ need not outlive the QP
  if (completion.syndrome != Syndrome::kNone) count_.add_error(completion);
  if (!cq(number).write(completion, now())) {
    if (observer_ != nullptr) observer_->cq_overrun(*pair, number);
    if (pair->state() != QpState::kError) pair->raise(AsyncEvent::kQpFatal);
    return pair->fail();
  }
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(std::uint64_t{completion.qp} << 32 | std::uint64_t{completion.index.value()} << 16 |
              static_cast<std::uint64_t>(completion.syndrome) << 8 |
              static_cast<std::uint64_t>(completion.opcode));
  if (observer_ != nullptr) observer_->completed(*pair, completion);
  for (const std::uint32_t waiting : std::exchange(cq(number).waiting_qps, {})) {
    if (QueuePair* other = qp(waiting)) other->wake();
  }
}

}  // namespace verbatim::nic
