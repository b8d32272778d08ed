// Not public.
#pragma once

#include <optional>

#include "core/buffer.hpp"
#include "core/detail/queue/queue_memory.hpp"
#include "core/detail/verbs/verbs_qp.hpp"
#include "core/detail/verbs/work_request.hpp"

namespace gdaki::detail {

// Plays an mlx5 NIC's part for one queue whose rings are in host memory: it follows the doorbell records,
// posts each WQE with plain verbs, and writes a CQE for each completion.
class VerbsQueue {
 public:
  // The WAITs in it are for the WQEs of `awaited`.
  VerbsQueue(const Device& device, Location location, const QueueOptions& options, const VerbsQueue* awaited);

  VerbsQp& qp() const { return *qp_; }
  QueuePair* handle() const { return memory_.handle(); }
  void publish(QueuePair* companion) const;
  // Does all that can be done now. One thread at a time.
  void progress();

 private:
  // How far the device has got in one work queue.
  struct Cursor {
    WorkQueue ring{};
    Ticket posted = 0;
    Ticket completed = 0;

    bool has_work() const;
    void complete(Status status, std::uint32_t opcode, std::uint32_t error_opcode, std::uint32_t bytes);
  };
  // A WQE that verbs lack takes several requests, one at a time, while nothing else is outstanding.
  struct Errand {
    WorkRequest wqe;
    std::uint64_t guess = 0;  // what the 8 bytes around an atomic's word hold
    bool is_local = false;    // its request is on the loopback QP, and is its last
  };

  bool take_completion(VerbsQp& qp);
  bool post_send();
  bool post_receive();
  void complete_send(Status status);
  void begin_errand(const WorkRequest& wqe);
  void continue_errand();
  void try_swap();
  void post_locally(ibv_wr_opcode opcode, std::uint32_t bytes);
  std::uint64_t& bounce() const;
  ibv_sge bounce_segment(std::uint32_t bytes) const;

  std::shared_ptr<Context> context_;
  QueueMemory memory_;
  Registration rings_;
  bool flushes_gets_;
  std::unique_ptr<VerbsQp> qp_;
  std::unique_ptr<VerbsQp> loopback_;  // by which the proxy reaches GPU memory
  const VerbsQueue* awaited_;
  Cursor sends_;
  Cursor receives_;
  std::optional<Errand> errand_;
  bool dead_ = false;
};

}  // namespace gdaki::detail
