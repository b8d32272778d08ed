#include "core/detail/verbs/verbs_queue.hpp"

#include <utility>

#include "core/error.hpp"
#include "device/detail/host_platform.hpp"

namespace gdaki::detail {
namespace {

using Host = Platform<Sharing::kGpu>;

constexpr std::uint64_t kIsReceive = 1;  // as a request's id
constexpr std::uint32_t kCqeRequester = 0;

// Verbs have no atomics of 4 bytes, so those swap the 8 around them, on a little-endian peer.
constexpr std::uint64_t kUpperHalf = 4;
unsigned shift_of(const WorkRequest& wqe) { return (wqe.request.wr.atomic.remote_addr & kUpperHalf) * 8; }

std::unique_ptr<VerbsQp> make_qp(const std::shared_ptr<Context>& context, std::uint32_t sends,
                                 std::uint32_t receives) {
  return (context->iwarp ? iwarp_qp : rc_qp)(context, sends, receives);
}

}  // namespace

// A record holds 16 bits, and a ring at most half as many WQEs as those can count.
bool VerbsQueue::Cursor::has_work() const {
  return ring.record != nullptr && native({Host::acquire(ring.record)}) != (posted & 0xffff);
}

void VerbsQueue::Cursor::complete(Status status, std::uint32_t opcode, std::uint32_t error_opcode,
                                  std::uint32_t bytes) {
  Cqe& cqe = ring.cqes[slot_of(ring, completed)];
  const std::uint32_t owner = (completed++ & (ring.mask + 1)) != 0 ? 1 : 0;
  cqe.bytes = big_endian(bytes);
  cqe.syndrome = static_cast<std::uint32_t>(status) << 24;
  Host::release(&cqe.counter_and_owner, (status == Status::kOk ? opcode : error_opcode) << 28 | owner << 24);
}

VerbsQueue::VerbsQueue(const Device& device, Location location, const QueueOptions& options,
                       const VerbsQueue* awaited)
    : context_(context_of(device)),
      memory_(location == Location::kHost ? location : Location::kPinned, options),
      rings_(device, memory_.rings),
      // The proxy's CQE could overtake data that is on its way to the GPU.
      flushes_gets_(location != Location::kHost && placement(device, Location::kGpu) == Location::kGpu),
      qp_(make_qp(context_, options.depth, options.receive_depth)),
      awaited_(awaited),
      sends_{memory_.describe()} {
  if (rings_.local().key.bits != rings_.remote().key.bits)
    throw Error("cannot use " + device.name() +
                ": counters and results need one key for both sides of a region");
  if (options.receive_depth > 0) receives_.ring = describe_receives(memory_.layout, memory_.rings.data());
}

void VerbsQueue::publish(QueuePair* companion) const {
  QueuePair state = memory_.describe();
  if (memory_.rings.location() == Location::kPinned) state.traits |= kSystemFences;
  if (flushes_gets_) state.traits |= kFlushesGets;
  // No NIC needs the CQs' records. One takes the doorbell, which nobody reads, and the other is `bounce`.
  state.doorbell = place<std::uint64_t>(memory_.rings.data(), memory_.layout.send_cq_record());
  state.scratch.key = rings_.local().key;
  state.companion = companion;
  memory_.publish(state);
}

std::uint64_t& VerbsQueue::bounce() const {
  return *place<std::uint64_t>(memory_.rings.data(), memory_.layout.receive_cq_record());
}

ibv_sge VerbsQueue::bounce_segment(std::uint32_t bytes) const {
  return {reinterpret_cast<std::uintptr_t>(&bounce()), bytes, native(rings_.local().key)};
}

void VerbsQueue::progress() {
  const auto is_waiting = [&] {
    return sends_.posted != sends_.completed || receives_.posted != receives_.completed;
  };
  qp_->serve();
  if (loopback_) loopback_->serve();
  while (post_receive() || post_send() || (errand_ && errand_->is_local && take_completion(*loopback_)) ||
         (is_waiting() && take_completion(*qp_))) {
  }
}

bool VerbsQueue::take_completion(VerbsQp& qp) {
  const std::optional<ibv_wc> completion = qp.poll();
  if (!completion) return false;
  const Status status = status_of(*completion);
  if (completion->wr_id == kIsReceive) {
    dead_ = dead_ || status != Status::kOk;
    receives_.complete(status, kCqeResponderSend, kCqeResponderError, completion->byte_len);
  } else if (errand_ && !errand_->is_local && status == Status::kOk) {
    continue_errand();
  } else {
    complete_send(status);
  }
  return true;
}

void VerbsQueue::complete_send(Status status) {
  if (status != Status::kOk && !dead_) qp_->fail();
  dead_ = dead_ || status != Status::kOk;
  errand_.reset();
  sends_.complete(status, kCqeRequester, kCqeRequesterError, 0);
}

// What the device is not given, or refuses, completes here, once all before it has.
bool VerbsQueue::post_receive() {
  const Ticket outstanding = receives_.posted - receives_.completed;
  if (!receives_.has_work() || outstanding == qp_->receives()) return false;
  const ibv_sge room = read_data_segment(receives_.ring.wqes[slot_of(receives_.ring, receives_.posted)]);
  if (dead_ || !qp_->post(ibv_recv_wr{kIsReceive, nullptr, nullptr, 0}, room)) {
    if (outstanding > 0) return false;
    receives_.complete(dead_ ? Status::kFlushed : Status::kLocalQpOperation, kCqeResponderSend,
                       kCqeResponderError, 0);
  }
  ++receives_.posted;
  return true;
}

bool VerbsQueue::post_send() {
  const Ticket outstanding = sends_.posted - sends_.completed;
  if (errand_ || !sends_.has_work() || outstanding == qp_->sends()) return false;
  const WorkRequest wqe(wqe_of(sends_.ring, sends_.posted), native(rings_.local().key));
  if (!dead_ && wqe.is_plain() && qp_->post(wqe.request, wqe.data)) {
    ++sends_.posted;
    return true;
  }
  const bool waits = wqe.opcode == kWait && awaited_ != nullptr;
  if (outstanding > 0 || (waits && static_cast<std::int32_t>(awaited_->sends_.completed - wqe.awaited) <= 0))
    return false;
  ++sends_.posted;
  if (dead_ || waits) {
    complete_send(dead_ ? Status::kFlushed : Status::kOk);
  } else {
    begin_errand(wqe);
  }
  return true;
}

void VerbsQueue::begin_errand(const WorkRequest& wqe) {
  errand_ = {wqe};
  if (wqe.opcode == kDump) return post_locally(IBV_WR_RDMA_READ, 1);
  if (wqe.opcode != kFetchAdd4 && wqe.opcode != kCompareSwap4)
    return complete_send(Status::kLocalQpOperation);
  if (wqe.opcode == kCompareSwap4) errand_->guess = wqe.request.wr.atomic.compare_add << shift_of(wqe);
  try_swap();
}

void VerbsQueue::try_swap() {
  const auto& [wqe, guess, is_local] = *errand_;
  const auto& operands = wqe.request.wr.atomic;
  const auto old = static_cast<std::uint32_t>(guess >> shift_of(wqe));
  const auto fresh =
      static_cast<std::uint32_t>(wqe.opcode == kFetchAdd4 ? old + operands.compare_add : operands.swap);
  ibv_send_wr request{};
  request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
  request.wr.atomic = {operands.remote_addr & ~kUpperHalf, guess,
                       guess ^ std::uint64_t{old ^ fresh} << shift_of(wqe), operands.rkey};
  if (!qp_->post(request, bounce_segment(sizeof guess))) complete_send(Status::kLocalQpOperation);
}

void VerbsQueue::continue_errand() {
  const WorkRequest& wqe = errand_->wqe;
  const std::uint64_t found = Host::acquire(&bounce());
  const auto old = static_cast<std::uint32_t>(found >> shift_of(wqe));
  const bool mismatches = wqe.opcode == kCompareSwap4 && old != wqe.request.wr.atomic.compare_add;
  if (std::exchange(errand_->guess, found) != found && !mismatches) return try_swap();
  bounce() = big_endian(old).bits;
  post_locally(IBV_WR_RDMA_WRITE, sizeof old);
}

// Between `bounce` and the errand's own data.
void VerbsQueue::post_locally(ibv_wr_opcode opcode, std::uint32_t bytes) try {
  if (!loopback_) {
    loopback_ = make_qp(context_, 1, 0);
    loopback_->connect(loopback_->endpoint(), {});
  }
  ibv_send_wr request{};
  request.opcode = opcode;
  request.wr.rdma = {errand_->wqe.data.addr, errand_->wqe.data.lkey};
  errand_->is_local = true;
  if (!loopback_->post(request, bounce_segment(bytes))) complete_send(Status::kLocalQpOperation);
} catch (const Error&) {
  complete_send(Status::kLocalQpOperation);
}

}  // namespace gdaki::detail
