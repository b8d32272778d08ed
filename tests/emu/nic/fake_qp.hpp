// A QpContext is all that a transport sees of its NIC. This one is for testing a transport alone, with no
// NIC, no fabric and no scheduler events. The test plays both the program and the QP's peer: it posts mlx5
// WQEs, hands in packets, moves the clock, and inspects what comes out.
//
// The tests count PSNs from the connection's first PSN, which is two below the wrap of the 24 bits.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <utility>
#include <vector>

#include "emu/nic/qp/qp_context.hpp"
#include "tests/emu/nic/qp_memory.hpp"

namespace verbatim::nic::test {

inline constexpr std::uint32_t kMtu = 256;
inline constexpr fabric::Psn kFirstPsn{0xfffffe};
inline constexpr std::uint32_t kOwnQpNumber = 0x11;
inline constexpr std::uint32_t kPeerQpNumber = 0x22;
inline constexpr std::uint32_t kPeerRkey = 0x5678;
inline constexpr std::uint32_t kOwnQkey = 0x1234;

// AETH syndromes. They are copied from the specification, so that the tests do not depend on the product's
// values.
inline constexpr std::uint8_t kAckWithoutCredits = 0b000'11111;
inline constexpr std::uint8_t kRnrNak = 0b001'00000;  // plus a timer code
inline constexpr std::uint8_t kSequenceNak = 0b011'00000;
inline constexpr std::uint8_t kInvalidRequestNak = 0b011'00001;
inline constexpr std::uint8_t kRemoteAccessNak = 0b011'00010;
inline constexpr std::uint8_t kRemoteOperationNak = 0b011'00011;

// A packet from the peer.
struct IncomingPacket {
  fabric::Opcode opcode;
  int psn;
  std::uint32_t payload_bytes = 0;
  std::uint8_t fill = 1;  // the value of every payload byte
  bool ack_request = false;
  fabric::RemoteRange remote{};
  fabric::Aeth aeth{.syndrome = kAckWithoutCredits};
  fabric::AtomicHeader atomic{};
  std::uint32_t immediate = 0;
  std::uint32_t qkey = 0;
};

// A packet that the transport has sent.
struct SentPacket {
  fabric::RdmaHeaders headers;
  std::vector<std::uint8_t> payload;

  int psn() const { return headers.psn - kFirstPsn; }
  friend std::ostream& operator<<(std::ostream& stream, const SentPacket& packet) {
    return stream << "{opcode " << static_cast<int>(packet.headers.opcode) << ", PSN " << packet.psn() << ", "
                  << packet.payload.size() << " bytes, syndrome " << packet.headers.aeth.syndrome << "}";
  }
};

MATCHER_P2(IsPacket, opcode, psn, "") { return arg.headers.opcode == opcode && arg.psn() == psn; }
MATCHER_P(HasPsn, psn, "") { return arg.psn() == psn; }
MATCHER_P(IsAck, psn, "") {
  return arg.headers.opcode == fabric::Opcode::kAcknowledge && arg.psn() == psn &&
         arg.headers.aeth.syndrome <= kAckWithoutCredits;
}
MATCHER_P2(IsNak, syndrome, psn, "") {
  return arg.headers.opcode == fabric::Opcode::kAcknowledge && arg.psn() == psn &&
         static_cast<int>(arg.headers.aeth.syndrome) == syndrome;
}

struct FakeQpSettings {
  fabric::Service service = fabric::Service::kRc;
  std::uint8_t access = kAllAccess;
  std::uint8_t timeout = 0;  // no ACK timer
  std::uint8_t retry_count = 7;
  std::uint8_t rnr_retry = 7;      // 7 means for ever
  std::uint8_t min_rnr_timer = 1;  // the code for 10 us
  std::uint8_t max_reads = 4;      // as requester and as responder
  bool selective_repeat = false;
  bool out_of_order = false;
};

// What a QpContext refers to. It is a base class of FakeQp, so that it is constructed before the QpContext.
struct FakeNicParts {
  QpMemory memory;
  sim::Scheduler clock{/*seed=*/1};  // only tells the time
  NicSpec fake_spec{.profile = kIdealProfile};
  Counters fake_counters;
  MemoryKeys fake_keys;
  fabric::Context fabric_context{clock};
  NicResources resources{.clock = clock,
                         .spec = fake_spec,
                         .counters = fake_counters,
                         .keys = fake_keys,
                         .fabric = fabric_context};
};

class FakeQp final : FakeNicParts, public QpContext {
 public:
  using FakeNicParts::memory;

  // The QP starts in the ready-to-send state.
  explicit FakeQp(const FakeQpSettings& settings = {})
      : QpContext(resources, kOwnQpNumber, memory.qp_spec(kPd, settings.service)) {
    fake_spec.selective_repeat = settings.selective_repeat;
    fake_spec.out_of_order = settings.out_of_order;
    memory.lkey = register_data(kAllAccess);
    memory.peer_rkey = kPeerRkey;
    route_ = {.source = 0, .destination = 1, .is_reorderable = settings.out_of_order};
    attributes_ = {.path = {},
                   .remote_qp = kPeerQpNumber,
                   .mtu = kMtu,
                   .send_psn = kFirstPsn,
                   .receive_psn = kFirstPsn,
                   .access = settings.access,
                   .timeout = settings.timeout,
                   .retry_count = settings.retry_count,
                   .rnr_retry = settings.rnr_retry,
                   .min_rnr_timer = settings.min_rnr_timer,
                   .max_reads = settings.max_reads,
                   .max_responses = settings.max_reads,
                   .qkey = kOwnQkey};
    state_ = QpState::kReadyToSend;
    transport_->start_receiving();
    transport_->start_sending();
  }

  // The test as the program.

  std::uint32_t register_data(std::uint8_t access) { return keys().add(memory.data_region(kPd, access)); }
  void post(const WorkRequest& request) {
    memory.write_send_wqe(number(), request);
    send_queue().advance_producer(memory.send_producer());
    wake();
  }
  std::vector<Completion> take_completions() { return std::exchange(completions_, {}); }
  std::vector<Syndrome> take_syndromes() {
    std::vector<Syndrome> syndromes;
    for (const Completion& completion : take_completions()) syndromes.push_back(completion.syndrome);
    return syndromes;
  }
  const std::vector<AsyncEvent>& async_events() const { return async_events_; }
  std::vector<std::uint8_t> data(std::ptrdiff_t offset, std::ptrdiff_t length) const {
    return {memory.data.begin() + offset, memory.data.begin() + offset + length};
  }

  // The test as the peer.

  // The RETH by which the peer names a part of the data buffer.
  fabric::RemoteRange range(std::uint64_t offset, std::uint32_t length) const {
    return {.address = QpMemory::kDataAddress + offset, .rkey = memory.lkey, .length = length};
  }
  void receive(const IncomingPacket& incoming) {
    fabric::Packet* packet = new_packet();
    std::swap(packet->route.source, packet->route.destination);
    fabric::RdmaHeaders& headers = packet->make_rdma(spec().service, incoming.opcode, incoming.payload_bytes);
    headers.destination_qp = number();
    headers.psn = kFirstPsn + incoming.psn;
    headers.ack_request = incoming.ack_request;
    headers.remote = incoming.remote;
    headers.aeth = incoming.aeth;
    headers.atomic = incoming.atomic;
    headers.immediate = htobe32(incoming.immediate);
    headers.qkey = incoming.qkey;
    if (is_datagram()) headers.source_qp = kPeerQpNumber;
    packets().payload_of(*packet).fill(std::byte{incoming.fill});
    if (state_ != QpState::kError) transport_->receive(*packet);
    packets().release(packet);
  }
  // Lets the transport send all that it can, and returns the packets since the last call. As in the whole NIC
  // model, the transport is asked for packets only after a call of wake().
  std::vector<SentPacket> take_sent() {
    while (is_awake_) {
      if (fabric::Packet* packet = transport_->next_packet()) {
        send_now(packet);
      } else {
        is_awake_ = false;
      }
    }
    return std::exchange(sent_, {});
  }

  // Moves the clock forward, and expires the timers on the way.
  void advance(Time duration) {
    const Time end = now() + duration;
    while (!timers_.empty() && timers_.begin()->first <= end) {
      const auto timer = timers_.extract(timers_.begin());
      clock.advance_to(timer.key());
      transport_->timer_expired(timer.mapped());
    }
    clock.advance_to(end);
    if (wake_at_ > end) return;
    wake_at_ = kNever;
    wake();
  }

  // The remaining functions override those of QpContext, which documents them.

  fabric::Packet* new_packet() override {
    fabric::Packet* packet = packets().acquire();
    packet->route = route_;
    return packet;
  }
  void send_now(fabric::Packet* packet) override {
    std::vector<std::uint8_t> payload(packet->payload_bytes);
    if (!payload.empty()) std::memcpy(payload.data(), packet->payload->data(), payload.size());
    sent_.push_back({.headers = packet->rdma(), .payload = std::move(payload)});
    packets().release(packet);
  }
  void wake() override { is_awake_ = true; }
  bool may_send(Time not_before) override {
    if (not_before <= now()) return true;
    wake_at_ = std::min(wake_at_, not_before);
    return false;
  }
  bool is_wake_scheduled() const override { return wake_at_ != kNever; }
  void start_timer(Time time, TimerId timer) override { timers_.emplace(time, timer); }

  void complete(Completion completion) override { completions_.push_back(completion); }
  void raise_async_event(AsyncEvent event) override { async_events_.push_back(event); }
  void fail() override {
    fail_send_queue();
    state_ = QpState::kError;
    receive_queue().flush();
  }
  void fail_send_queue() override {
    state_ = QpState::kSendQueueError;
    transport_->flush_sends();
    send_queue().flush();
  }

  void receive_congestion_notification() override {}
  bool receive_congestion_mark(const fabric::Packet& /*packet*/) override { return false; }
  fabric::Route route_for(const Path& /*path*/) const override { return route_; }
  bool set_destination(const Path& /*path*/, std::uint32_t remote_qp) override {
    attributes_.remote_qp = remote_qp;
    return true;
  }
  std::uint32_t next_dc_connection() override { return 1; }
  CompletionQueue* find_cq(std::uint32_t /*number*/) override { return nullptr; }
  SharedReceiveQueue* find_srq(std::uint32_t /*number*/) override { return nullptr; }
  Time hostile_fetch_delay() override { return {}; }

 private:
  static constexpr std::uint32_t kPd = 1;

  std::unique_ptr<Transport> transport_ = kind_.make(*this);
  bool is_awake_ = false;
  Time wake_at_ = kNever;
  std::multimap<Time, TimerId> timers_;
  std::vector<SentPacket> sent_;
  std::vector<Completion> completions_;
  std::vector<AsyncEvent> async_events_;
};

}  // namespace verbatim::nic::test
