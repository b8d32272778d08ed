// Does an mlx5 NIC's work on the CPU, for one queue whose rings are in host memory. A VerbsQueue polls the
// doorbell records, posts each new WQE with ordinary verbs, and writes a CQE for each completion. It runs on
// the device's proxy thread (core/detail/queue/proxy.hpp).
#pragma once

#include <optional>

#include "core/buffer.hpp"
#include "core/detail/queue/queue_memory.hpp"
#include "core/detail/verbs/decoded_wqe.hpp"
#include "core/detail/verbs/verbs_qp.hpp"

namespace gdaki::detail {

class VerbsQueue {
 public:
  // A companion is the loopback queue that implements gdaki::count() for another queue. For a companion,
  // `awaited_queue` is that other queue, to which its WAIT WQEs refer. Otherwise it is null.
  VerbsQueue(const Device& device, Location location, const QueueOptions& options,
             const VerbsQueue* awaited_queue);

  VerbsQp& qp() const { return *qp_; }
  QueuePair* handle() const { return memory_.handle(); }
  // Writes the QueuePair that the threads will use. `companion` is null for a queue without counters.
  void write_state(QueuePair* companion) const;
  // Does all the work that is possible without waiting. Only one thread may call this at a time.
  void progress();

 private:
  // The proxy's position in the send queue or the receive queue.
  struct Cursor {
    WorkQueue ring{};
    std::uint32_t success_opcode;  // The opcodes of this queue's CQEs.
    std::uint32_t error_opcode;
    Ticket posted = 0;     // The number of WQEs that the proxy has read.
    Ticket completed = 0;  // The number of CQEs that the proxy has written.

    bool has_new_wqe() const;
    Ticket outstanding() const { return posted - completed; }
    void write_cqe(Status status, std::uint32_t bytes = 0);
  };

  // A WQE that verbs cannot express: a DUMP or a 4-byte atomic. It is emulated with a series of requests, one
  // at a time, while no other send WQE is outstanding.
  struct EmulatedWqe {
    DecodedWqe wqe;
    // For an atomic: the assumed value of the aligned 8 bytes that contain its word.
    std::uint64_t assumed_value = 0;
    // Whether the last request of the series, which uses the loopback QP, has been posted.
    bool is_on_loopback = false;
  };

  // Each of these four returns whether it made progress.
  bool advance();
  bool post_next_receive();
  bool post_next_send();
  bool poll_completion(VerbsQp& qp);

  void complete_send(Status status);

  void start_emulation(const DecodedWqe& wqe);
  void post_wide_compare_swap();
  void handle_wide_compare_swap_result();
  // Copies between the bounce buffer and the emulated WQE's local buffer.
  void post_on_loopback(ibv_wr_opcode opcode, std::uint32_t bytes);
  // Eight registered bytes of host memory, for the intermediate results of emulated WQEs.
  std::uint64_t& bounce_buffer() const;
  ibv_sge bounce_segment(std::uint32_t bytes) const;

  std::shared_ptr<DeviceContext> context_;
  QueueMemory memory_;
  Registration ring_registration_;
  bool needs_dump_after_read_;
  std::unique_ptr<VerbsQp> qp_;
  std::unique_ptr<VerbsQp> loopback_qp_;  // Lets the proxy access GPU memory. It is created on first use.
  const VerbsQueue* awaited_queue_;
  Cursor sends_{.success_opcode = kCqeRequester, .error_opcode = kCqeRequesterError};
  Cursor receives_{.success_opcode = kCqeResponderSend, .error_opcode = kCqeResponderError};
  std::optional<EmulatedWqe> emulated_;
  bool has_failed_ = false;
};

}  // namespace gdaki::detail
