// The receiving half of an emulated RC QP on iWARP. It executes the atomics that the peer's Requester asks
// for. For a send, it waits until a receive has been posted, and then fetches the data with an RDMA read.
#pragma once

#include <deque>
#include <optional>

#include "core/detail/iwarp/message_qp.hpp"

namespace gdaki::detail {

class Responder {
 public:
  // The responder appends the completions of receives to `completions`.
  Responder(const std::shared_ptr<DeviceContext>& context, std::deque<ibv_wc>& completions)
      : regions_(*context->iwarp_regions),
        message_qp_(context, /*max_rdma_requests=*/0),
        completions_(completions) {}

  std::uint32_t qp_number() const { return message_qp_.qp().number(); }
  void post_receive(std::uint64_t wr_id, const ibv_sge& buffer) {
    receives_.push_back({.wr_id = wr_id, .buffer = buffer});
  }
  // Serves the peer's current request as far as possible without waiting.
  void progress();
  // Closes the connection. The next progress() flushes the posted receives.
  void fail();

 private:
  struct PostedReceive {
    std::uint64_t wr_id;
    ibv_sge buffer;
  };

  void poll_completions();
  void execute_atomic();
  void fetch_send_data();
  void complete_receive(ibv_wc_status receiver_status, ibv_wc_status sender_status);
  void send_reply(ibv_wc_status status);

  const RegionTable& regions_;
  MessageQp message_qp_;
  std::deque<ibv_wc>& completions_;
  std::deque<PostedReceive> receives_;
  std::optional<IwarpMessage> request_;  // The request that has no reply yet.
  bool is_fetching_ = false;             // Whether the read for a send is in flight.
  bool has_failed_ = false;
};

}  // namespace gdaki::detail
