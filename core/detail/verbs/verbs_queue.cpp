// Does an mlx5 NIC's work on a CPU thread, the proxy: it reads the WQEs that a queue's threads write, posts
// them with ordinary verbs, and writes CQEs. The WQEs that verbs cannot express are emulated: see
// verbs_queue.hpp.
#include "core/detail/verbs/verbs_queue.hpp"

#include "core/error.hpp"
#include "device/detail/host_platform.hpp"

namespace gdaki::detail {
namespace {

using Host = Platform<Sharing::kGpu>;

// The wr_id of every receive. The wr_id of every send is 0.
constexpr std::uint64_t kReceiveWorkId = 1;

// Verbs have no 4-byte atomics. Those are emulated with a loop of "wide" compare-and-swaps on the aligned 8
// bytes that contain the word. This bit of the address says that the word is the second half of those 8
// bytes.
constexpr std::uint64_t kSecondHalfBit = 4;

// Returns the position of a 4-byte atomic's word in its 8 bytes, in bits. The peer must be little-endian.
unsigned word_shift(const DecodedWqe& wqe) {
  return (wqe.request.wr.atomic.remote_addr & kSecondHalfBit) != 0 ? 32 : 0;
}

std::unique_ptr<VerbsQp> make_verbs_qp(const std::shared_ptr<DeviceContext>& context,
                                       std::uint32_t wanted_sends, std::uint32_t wanted_receives) {
  if (context->is_iwarp()) return make_iwarp_qp(context, wanted_sends, wanted_receives);
  return make_rc_qp(context, wanted_sends, wanted_receives);
}

}  // namespace

bool VerbsQueue::Cursor::has_new_wqe() const {
  if (ring.doorbell_record == nullptr) return false;
  // Orders the loads of the WQEs after the load of the record.
  const std::uint32_t record = native({Host::acquire(ring.doorbell_record)});
  // A record holds only 16 bits. That is unambiguous, because a ring has at most 2^15 slots.
  return record != static_cast<std::uint16_t>(posted);
}

void VerbsQueue::Cursor::write_cqe(Status status, std::uint32_t bytes) {
  Cqe& cqe = ring.cqes[slot_of(ring, completed)];
  const std::uint32_t owner_bit = (completed & (ring.slot_mask + 1)) != 0 ? kCqeOwnerBit : 0;
  const std::uint32_t opcode = status == Status::kOk ? success_opcode : error_opcode;
  ++completed;
  cqe.byte_count = big_endian(bytes);
  cqe.syndrome = static_cast<std::uint32_t>(status) << kCqeSyndromeShift;
  // Orders the rest of the CQE before its owner bit.
  Host::release(&cqe.counter_and_owner, opcode << kCqeOpcodeShift | owner_bit);
}

VerbsQueue::VerbsQueue(const Device& device, Location location, const QueueOptions& options,
                       const VerbsQueue* awaited_queue)
    : context_(context_of(device)),
      memory_(location == Location::kHost ? Location::kHost : Location::kPinned, options),
      ring_registration_(device, memory_.rings),
      // A CQE that the proxy writes to host memory could overtake data that the NIC is writing to the GPU.
      needs_dump_after_read_(location != Location::kHost &&
                             registrable_location(device, Location::kGpu) == Location::kGpu),
      qp_(make_verbs_qp(context_, options.depth, options.receive_depth)),
      awaited_queue_(awaited_queue) {
  if (ring_registration_.local().key.bits != ring_registration_.remote().key.bits) {
    throw Error("cannot use " + device.name() +
                ": counters and the results of atomics need a region's lkey and rkey to be equal");
  }
  sends_.ring = memory_.initial_state();
  if (options.receive_depth > 0) receives_.ring = make_receive_queue(memory_.layout, memory_.rings.data());
}

void VerbsQueue::write_state(QueuePair* companion) const {
  QueuePair state = memory_.initial_state();
  if (memory_.rings.location() == Location::kPinned) state.flags |= kNeedsSystemFences;
  if (needs_dump_after_read_) state.flags |= kNeedsDumpAfterRead;
  // The proxy polls the doorbell record, so nothing reads the doorbell. The threads' stores go to the
  // doorbell record of the send CQ, which this transport does not otherwise use.
  state.doorbell = pointer_at<std::uint64_t>(memory_.rings.data(), memory_.layout.send_cq_record_offset());
  state.scratch.key = ring_registration_.local().key;
  state.companion = companion;
  memory_.write_state(state);
}

// The bounce buffer holds the intermediate results of emulated WQEs. It is the doorbell record of the receive
// CQ, which this transport does not otherwise use.
std::uint64_t& VerbsQueue::bounce_buffer() const {
  return *pointer_at<std::uint64_t>(memory_.rings.data(), memory_.layout.receive_cq_record_offset());
}

ibv_sge VerbsQueue::bounce_segment(std::uint32_t bytes) const {
  return {.addr = reinterpret_cast<std::uintptr_t>(&bounce_buffer()),
          .length = bytes,
          .lkey = native(ring_registration_.local().key)};
}

void VerbsQueue::progress() {
  qp_->progress();
  if (loopback_qp_) loopback_qp_->progress();
  while (advance()) {
  }
}

bool VerbsQueue::advance() {
  if (post_next_receive() || post_next_send()) return true;
  if (emulated_ && emulated_->is_on_loopback && poll_completion(*loopback_qp_)) return true;
  const bool has_outstanding_work = sends_.outstanding() > 0 || receives_.outstanding() > 0;
  return has_outstanding_work && poll_completion(*qp_);
}

bool VerbsQueue::poll_completion(VerbsQp& qp) {
  const std::optional<ibv_wc> completion = qp.poll();
  if (!completion) return false;
  const Status status = status_of(*completion);
  if (completion->wr_id == kReceiveWorkId) {
    if (status != Status::kOk) has_failed_ = true;
    receives_.write_cqe(status, completion->byte_len);
  } else if (emulated_ && !emulated_->is_on_loopback && status == Status::kOk) {
    handle_wide_compare_swap_result();
  } else {
    complete_send(status);
  }
  return true;
}

void VerbsQueue::complete_send(Status status) {
  if (status != Status::kOk && !has_failed_) {
    qp_->move_to_error();
    has_failed_ = true;
  }
  emulated_.reset();
  sends_.write_cqe(status);
}

bool VerbsQueue::post_next_receive() {
  if (!receives_.has_new_wqe() || receives_.outstanding() == qp_->max_receives()) return false;
  const ibv_sge buffer = decode_data_segment(receives_.ring.wqes[slot_of(receives_.ring, receives_.posted)]);
  if (has_failed_ || !qp_->post_receive(kReceiveWorkId, buffer)) {
    // The device will not complete this receive. Complete it here, once all earlier receives have completed.
    if (receives_.outstanding() > 0) return false;
    receives_.write_cqe(has_failed_ ? Status::kFlushed : Status::kLocalQpOperation);
  }
  ++receives_.posted;
  return true;
}

bool VerbsQueue::post_next_send() {
  if (emulated_ || !sends_.has_new_wqe() || sends_.outstanding() == qp_->max_sends()) return false;
  const DecodedWqe wqe(send_wqe_of(sends_.ring, sends_.posted), native(ring_registration_.local().key));
  if (!has_failed_ && wqe.has_verbs_equivalent() && qp_->post_send(wqe.request, wqe.data)) {
    ++sends_.posted;
    return true;
  }

  // The device will not complete this WQE. Handle it here, once all earlier WQEs have completed.
  if (sends_.outstanding() > 0) return false;
  const bool is_wait = wqe.opcode == kWait && awaited_queue_ != nullptr;
  if (is_wait) {
    // The WQE holds only 32 bits of the ticket, so the two numbers are compared modulo 2^32.
    const bool has_awaited_wqe_completed =
        static_cast<std::int32_t>(awaited_queue_->sends_.completed - wqe.awaited_ticket) > 0;
    if (!has_awaited_wqe_completed) return false;
  }
  ++sends_.posted;
  if (has_failed_) {
    complete_send(Status::kFlushed);
  } else if (is_wait) {
    complete_send(Status::kOk);
  } else {
    start_emulation(wqe);
  }
  return true;
}

void VerbsQueue::start_emulation(const DecodedWqe& wqe) {
  emulated_ = EmulatedWqe{.wqe = wqe};
  switch (wqe.opcode) {
    case kDump: post_on_loopback(IBV_WR_RDMA_READ, /*bytes=*/1); break;
    case kFetchAdd4: post_wide_compare_swap(); break;
    case kCompareSwap4:
      emulated_->assumed_value = wqe.request.wr.atomic.compare_add << word_shift(wqe);
      post_wide_compare_swap();
      break;
    default: complete_send(Status::kLocalQpOperation);  // The WQE is invalid, or the device rejected it.
  }
}

void VerbsQueue::post_wide_compare_swap() {
  const DecodedWqe& wqe = emulated_->wqe;
  const std::uint64_t assumed = emulated_->assumed_value;
  const auto& operands = wqe.request.wr.atomic;
  const auto old_word = static_cast<std::uint32_t>(assumed >> word_shift(wqe));
  const auto new_word =
      static_cast<std::uint32_t>(wqe.opcode == kFetchAdd4 ? old_word + operands.compare_add : operands.swap);
  const std::uint64_t changed_bits = std::uint64_t{old_word ^ new_word} << word_shift(wqe);

  ibv_send_wr request{};
  request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
  request.wr.atomic = {.remote_addr = operands.remote_addr & ~kSecondHalfBit,
                       .compare_add = assumed,
                       .swap = assumed ^ changed_bits,
                       .rkey = operands.rkey};
  if (!qp_->post_send(request, bounce_segment(sizeof assumed))) complete_send(Status::kLocalQpOperation);
}

void VerbsQueue::handle_wide_compare_swap_result() {
  const DecodedWqe& wqe = emulated_->wqe;
  const std::uint64_t actual = Host::acquire(&bounce_buffer());
  const auto old_word = static_cast<std::uint32_t>(actual >> word_shift(wqe));
  const bool has_swapped = actual == emulated_->assumed_value;
  const bool has_comparison_failed =
      wqe.opcode == kCompareSwap4 && old_word != wqe.request.wr.atomic.compare_add;
  if (!has_swapped && !has_comparison_failed) {
    emulated_->assumed_value = actual;
    post_wide_compare_swap();
    return;
  }
  // The atomic has finished. Store its result big-endian, as an mlx5 NIC does.
  bounce_buffer() = big_endian(old_word).bits;
  post_on_loopback(IBV_WR_RDMA_WRITE, sizeof old_word);
}

void VerbsQueue::post_on_loopback(ibv_wr_opcode opcode, std::uint32_t bytes) try {
  if (!loopback_qp_) {
    loopback_qp_ = make_verbs_qp(context_, /*wanted_sends=*/1, /*wanted_receives=*/0);
    loopback_qp_->connect(loopback_qp_->endpoint(), ConnectOptions{});
  }
  ibv_send_wr request{};
  request.opcode = opcode;
  // The loopback QP reaches the WQE's local buffer as remote memory, so that buffer's lkey serves as the
  // rkey.
  request.wr.rdma = {.remote_addr = emulated_->wqe.data.addr, .rkey = emulated_->wqe.data.lkey};
  emulated_->is_on_loopback = true;
  if (!loopback_qp_->post_send(request, bounce_segment(bytes))) complete_send(Status::kLocalQpOperation);
} catch (const Error&) {
  complete_send(Status::kLocalQpOperation);
}

}  // namespace gdaki::detail
