// Not public.
#pragma once

#include <deque>
#include <optional>

#include "core/detail/iwarp/messages.hpp"

namespace gdaki::detail {

// Gives requests on an iWARP stream the meaning that they have on InfiniBand.
class Requester {
 public:
  Requester(const std::shared_ptr<Context>& context, std::uint32_t sends, std::deque<ibv_wc>& completions)
      : regions_(*context->iwarp), messenger_(context, 2 * sends), completions_(completions) {}

  std::uint32_t qp() const { return messenger_.qp().number(); }
  void post(const ibv_send_wr& request, const ibv_sge& data) { requests_.push_back({request, data}); }
  // Only once the stream is up, or has failed.
  void serve();
  // The oldest request that ever fails gets the first such status, and all after it are flushed.
  void fail(ibv_wc_status status);

 private:
  struct Request {
    ibv_send_wr request;
    ibv_sge data;
  };

  bool start_next();
  bool transfer(const Request& one) const;
  void finish_message();
  void complete(ibv_wc_status status);

  const Regions& regions_;
  Messenger messenger_;
  std::deque<ibv_wc>& completions_;
  std::deque<Request> requests_;
  std::size_t transfers_ = 0;  // so many of the first requests are reads and writes under way
  bool has_asked_ = false;     // for the one after those
  std::optional<Message> answer_;
  std::optional<ibv_wc_status> failure_;
};

}  // namespace gdaki::detail
