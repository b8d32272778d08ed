// Not public.
#pragma once

#include <deque>
#include <optional>

#include "core/detail/iwarp/messages.hpp"

namespace gdaki::detail {

// Does the atomics that a peer's Requester asks for, and fetches its sends once there are receives for them.
class Responder {
 public:
  Responder(const std::shared_ptr<Context>& context, std::deque<ibv_wc>& completions)
      : regions_(*context->iwarp), messenger_(context, 0), completions_(completions) {}

  std::uint32_t qp() const { return messenger_.qp().number(); }
  void post(std::uint64_t id, const ibv_sge& room) { receives_.push_back({id, room}); }
  void serve();
  // The receives are then flushed.
  void fail();

 private:
  struct Receive {
    std::uint64_t id;
    ibv_sge room;
  };

  void do_atomic();
  void fetch_send();
  void finish_send(ibv_wc_status here, ibv_wc_status there);
  void answer(ibv_wc_status status);

  const Regions& regions_;
  Messenger messenger_;
  std::deque<ibv_wc>& completions_;
  std::deque<Receive> receives_;
  std::optional<Message> asked_;
  bool is_fetching_ = false;
  bool has_failed_ = false;
};

}  // namespace gdaki::detail
