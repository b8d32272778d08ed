// The part of a responder that checks each request packet and places sends and writes in memory. The reliable
// and the unreliable responder both use it, after they have checked the PSN. Each step returns the AETH
// syndrome that a reliable responder would answer with. Section numbers refer to volume 1 of the InfiniBand
// Architecture Specification.
#pragma once

#include <cstdint>

#include "emu/nic/qp/qp_context.hpp"
#include "emu/nic/transport/ib/addressing.hpp"

namespace verbatim::nic {

class MessageReceiver {
 public:
  // `addressing` may be null.
  MessageReceiver(QpContext& qp, Addressing* addressing)
      : qp_(qp), addressing_(addressing), pd_(qp.spec().pd) {}

  // Checks the header of XRC or DC.
  aeth::Syndrome check_addressing(const fabric::RdmaHeaders& request) {
    return addressing_ != nullptr ? addressing_->check_header(request, pd_) : aeth::kAck;
  }
  // The checks that every request gets: its addressing, its opcode sequence and its payload length.
  aeth::Syndrome validate(const fabric::Packet& request);
  // Executes a valid packet of a send or a write. With `is_in_memory`, the payload was placed when the packet
  // arrived ahead of its turn.
  aeth::Syndrome place(const fabric::Packet& request, bool is_in_memory = false);
  // Tries to place a packet that has arrived ahead of its turn. Returns whether it did.
  bool place_out_of_order(const fabric::Packet& request);
  void abandon_message() { state_ = State::kBetweenMessages; }
  // Call this if `place_out_of_order` may be used.
  void expect_reordering() { expects_reordering_ = true; }

  // The protection domain of the current request.
  std::uint32_t pd() const { return pd_; }
  // Tells the observer, if the QP's address space has an observer, as it does when the checker looks for
  // races. `receive` is the buffer of a send.
  void report_execution(const fabric::Packet& request, const ScatterList* receive = nullptr) const {
    if (qp_.spec().space->has_observer()) qp_.report_execution(request, receive, received_bytes_);
  }

 private:
  enum class State : std::uint8_t { kBetweenMessages, kInSend, kInWrite };

  bool is_opcode_in_sequence(const fabric::OpcodeTraits& opcode) const;
  aeth::Syndrome place_send(const fabric::Packet& request);
  bool scatter_send(const fabric::Packet& request, const ReceiveWqe& receive) const;
  aeth::Syndrome place_write(const fabric::Packet& request, bool is_in_memory);
  aeth::Syndrome receiver_not_ready() const;
  void complete_receive(CqeOpcode opcode, const fabric::Packet& last_packet);

  QpContext& qp_;
  Addressing* addressing_;
  std::uint32_t pd_;
  State state_ = State::kBetweenMessages;
  bool expects_reordering_ = false;
  std::uint64_t received_bytes_ = 0;  // of the current message
  fabric::RemoteRange write_target_;  // from the first packet of the current write
};

}  // namespace verbatim::nic
