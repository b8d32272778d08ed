// Builds and parses the connection manager's messages. These functions send nothing and change no id's
// connection state; connections.cpp does both.
#pragma once

#include <cstdint>
#include <span>

#include "emu/kernel/cm/id.hpp"

namespace verbatim::kernel::cm {

// As in Linux, a message is sent again after about 4.3 s without an answer, up to 15 times.
inline constexpr unsigned kResponseTimeoutExponent = 20;
inline constexpr std::uint8_t kMaxCmRetries = 15;
// A QP's retry counts have three bits.
inline constexpr std::uint8_t kMaxQpRetryCount = 7;

// Builds a message that has only the common fields, such as an RTU or a DREP.
Mad make_message(MessageType type, const Id& id);
// For a datagram id, these three build the SIDR form of the message. They throw nic::CommandError if the
// private data is too long.
Mad make_request(const Id& id, const rdma_ucm_conn_param& parameters);
Mad make_reply(const Id& id, const rdma_ucm_conn_param& parameters);
Mad make_rejection(const Id& id, std::uint16_t reason, std::span<const std::uint8_t> private_data);
Mad make_mra(const Id& id);
Mad make_dreq(const Id& id);

// Each of these copies a message's parameters into `id`, and returns the parameters and the private data for
// the event that reports the message. The request and the reply may be in their SIDR forms.
rdma_ucm_event_resp parse_request(const BitView& message, Id& id);
rdma_ucm_event_resp parse_reply(const BitView& message, Id& id);
// Returns the private data of a REJ, for the event that reports it.
rdma_ucm_event_resp parse_rejection(const BitView& message);

}  // namespace verbatim::kernel::cm
