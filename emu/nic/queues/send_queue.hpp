// The send queue of a QP: a ring of WQEs in the program's memory. It fetches and checks WQEs, executes those
// that send nothing (a WAIT for a CQE, or a UMR, which binds a memory window), and completes them in order.
// It knows nothing of packets. The transport takes requests from it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "emu/nic/queues/wqe.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

class QpContext;

// What the NIC remembers of a send WQE between its fetch and its completion. For anything else it must read
// the WQE again, as hardware does.
struct SendRequest {
  std::uint32_t length;
  WqeIndex index;
  std::uint8_t blocks;
  WqeOpcode opcode;
  Syndrome error;  // a local error, to be reported when all earlier requests have completed
  bool is_signaled;
  bool is_fenced;
  bool has_local_work;  // it is a WAIT or a UMR that has not been executed yet

  bool has_failed() const { return error != Syndrome::kNone; }
};

class SendQueue {
 public:
  explicit SendQueue(QpContext& qp) : qp_(qp) {}

  // The doorbell record says that the WQEs before `producer` are ready. Returns false, and changes nothing,
  // if `producer` has moved backwards.
  bool advance_producer(WqeIndex producer);
  bool has_unfinished_work() const { return requests_in_flight_ > 0 || next_to_fetch_ != producer_; }
  WqeIndex oldest_unfinished() const { return oldest_unfinished_; }

  // Returns nothing if no WQE is left to fetch.
  std::optional<SendRequest> fetch();
  // The earliest time at which the next packet may leave, given the time to read its payload and the message
  // rate.
  Time ready_at() const { return ready_at_; }
  void set_ready_at(Time time) { ready_at_ = time; }

  // The WQE of a request. Returns null if software has overwritten the WQE before its completion.
  const SendWqe* load(const SendRequest& request) {
    const bool is_cached = is_cache_valid_ && cached_wqe_->index == request.index && !request.has_failed();
    return is_cached ? cached_wqe_.get() : reload(request);
  }
  // Makes the next `load` read memory again.
  void invalidate_cache() { is_cache_valid_ = false; }

  // Tries to execute a WAIT or a UMR. Returns false if the queue must stand still. A failure is left in
  // `request`.
  bool execute_local(SendRequest& request, bool has_reads_in_flight);
  // Ends the oldest request. It gets a CQE if it is signaled or has failed.
  void complete(const SendRequest& request, Syndrome syndrome);
  // Completes all the WQEs that have not been fetched, with a flush error.
  void flush();

 private:
  const SendWqe* reload(const SendRequest& request);
  Time check_source_keys(SendWqe& wqe) const;
  void update_ready_time(Time payload_latency);
  bool execute_wait(SendRequest& request);
  void execute_umr(SendRequest& request);

  QpContext& qp_;
  std::unique_ptr<SendWqe> cached_wqe_;  // allocated at the first fetch, since many QPs only receive
  Time ready_at_{};
  Time next_message_at_{};
  std::uint32_t requests_in_flight_ = 0;
  WqeIndex oldest_unfinished_;
  WqeIndex next_to_fetch_;
  WqeIndex producer_;
  bool is_cache_valid_ = false;
  // Whether the last `fetch` found no WQE. The NIC then cannot have read the next WQE's payload ahead of
  // time.
  bool has_run_empty_ = true;
};

}  // namespace verbatim::nic
