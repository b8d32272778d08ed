// The sending half of an emulated RC QP on iWARP. Requests execute and complete in order, as on InfiniBand.
// Reads and writes go to the device, while atomics and sends go to the peer's Responder as messages.
#pragma once

#include <deque>
#include <optional>

#include "core/detail/iwarp/message_qp.hpp"

namespace gdaki::detail {

class Requester {
 public:
  // The requester appends to `completions`.
  Requester(const std::shared_ptr<DeviceContext>& context, std::uint32_t max_sends,
            std::deque<ibv_wc>& completions)
      : regions_(*context->iwarp_regions),
        message_qp_(context, kWorkRequestsPerWrite * max_sends),
        completions_(completions) {}

  std::uint32_t qp_number() const { return message_qp_.qp().number(); }
  // Queues a request, which a later progress() starts.
  void post(const ibv_send_wr& work, const ibv_sge& data) {
    requests_.push_back({.work = work, .data = data});
  }
  // Starts and completes requests. Call this only after the connection has been established or has failed.
  void progress();
  // Completes the oldest request with `status`, and flushes all later ones. Only the first call has an
  // effect.
  void fail(ibv_wc_status status);

 private:
  // Each write is followed by a read: see start_rdma().
  static constexpr std::uint32_t kWorkRequestsPerWrite = 2;

  struct Request {
    ibv_send_wr work;
    ibv_sge data;
  };

  void handle_completion(const ibv_wc& completion);
  // Returns false if there is no request that can start now.
  bool start_next_request();
  // These two return false if the device rejects the work.
  bool start_rdma(const Request& request) const;
  bool send_to_responder(const Request& request) const;
  void handle_reply();
  void complete_oldest(ibv_wc_status status);

  const RegionTable& regions_;
  MessageQp message_qp_;
  std::deque<ibv_wc>& completions_;
  std::deque<Request> requests_;    // All requests that have not completed, oldest first.
  std::size_t rdma_in_flight_ = 0;  // The number of oldest requests that are reads or writes in progress.
  bool is_awaiting_reply_ = false;  // Whether the request after those has been sent to the responder.
  std::optional<IwarpMessage> reply_;
  std::optional<ibv_wc_status> error_;  // After a failure, the status of the next request to complete.
};

}  // namespace gdaki::detail
