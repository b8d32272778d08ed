// Test cases for completion channels, asynchronous events, shared receive queues, UC and UD, through stock
// verbs.
#include <fcntl.h>

#include "tests/programs/verbs/loopback.hpp"

namespace verbatim::test {
namespace {

// Returns the CQ of the channel's next event, or null if there is none and `should_block` is false.
ibv_cq* read_cq_event(const Loopback& loopback, bool should_block) {
  // The simulator looks at doorbells only when the thread waits. The yield lets it see a CQ that has only
  // just been armed.
  sched_yield();
  const int flags = fcntl(loopback.channel->fd, F_GETFL);
  fcntl(loopback.channel->fd, F_SETFL, should_block ? flags & ~O_NONBLOCK : flags | O_NONBLOCK);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  if (ibv_get_cq_event(loopback.channel, &cq, &cq_context) != 0) return nullptr;
  ibv_ack_cq_events(cq, 1);
  return cq;
}

bool has_no_event(const Loopback& loopback) {
  return read_cq_event(loopback, /*should_block=*/false) == nullptr;
}

bool gets_event_from(const Loopback& loopback, std::size_t side) {
  return read_cq_event(loopback, /*should_block=*/true) == loopback.cqs.at(side);
}

void arm(const Loopback& loopback, std::size_t side) {
  CHECK(ibv_req_notify_cq(loopback.cqs.at(side), /*solicited_only=*/0) == 0);
}

// The message causes one completion on each CQ.
void send_message(const Loopback& loopback, unsigned send_flags = 0) {
  loopback.post_receive({loopback.sge(kSecondHalf, 8)});
  loopback.post(IBV_WR_SEND, {loopback.sge(0, 8)}, /*remote_offset=*/0, send_flags);
}

void poll_both(const Loopback& loopback) {
  loopback.poll(kRequester);
  loopback.poll(kResponder);
}

// A CQ raises one event each time it is armed, and none otherwise.
void arming() {
  const Loopback loopback({.has_channel = true});
  send_message(loopback);
  poll_both(loopback);
  CHECK(has_no_event(loopback));

  // The two CQs share one doorbell register. Six rounds make the two-bit arm sequence number wrap around.
  for (int round = 0; round < 6; ++round) {
    arm(loopback, kRequester);
    arm(loopback, kResponder);
    CHECK(has_no_event(loopback));
    send_message(loopback);
    CHECK(gets_event_from(loopback, kResponder));
    CHECK(gets_event_from(loopback, kRequester));
    poll_both(loopback);
    send_message(loopback);
    poll_both(loopback);
    CHECK(has_no_event(loopback));
  }

  // As on mlx5, arming a CQ that holds an unpolled completion raises an event at once.
  send_message(loopback);
  loopback.poll(kRequester);
  arm(loopback, kResponder);
  CHECK(gets_event_from(loopback, kResponder));
  // The same completion does not raise a second event, unless a later poll leaves it in the CQ.
  arm(loopback, kResponder);
  CHECK(has_no_event(loopback));
  send_message(loopback);
  CHECK(gets_event_from(loopback, kResponder));
  arm(loopback, kResponder);
  CHECK(has_no_event(loopback));
  poll_both(loopback);
  CHECK(gets_event_from(loopback, kResponder));
  loopback.poll(kResponder);

  CHECK(ibv_req_notify_cq(loopback.cqs[kResponder], /*solicited_only=*/1) == 0);
  send_message(loopback);
  poll_both(loopback);
  CHECK(has_no_event(loopback));
  send_message(loopback, IBV_SEND_SOLICITED);
  CHECK(gets_event_from(loopback, kResponder));
  poll_both(loopback);

  // Destroying a CQ discards its unread event, and leaves the other CQ's event in the channel.
  arm(loopback, kRequester);
  arm(loopback, kResponder);
  send_message(loopback);
  poll_both(loopback);
  CHECK(ibv_destroy_qp(loopback.qps[kResponder]) == 0 && ibv_destroy_cq(loopback.cqs[kResponder]) == 0);
  CHECK(gets_event_from(loopback, kRequester));
  CHECK(has_no_event(loopback));
}

ibv_async_event expect_async_event(const Loopback& loopback, ibv_event_type expected) {
  ibv_async_event event{};
  CHECK(ibv_get_async_event(loopback.context, &event) == 0 && event.event_type == expected);
  ibv_ack_async_event(&event);
  return event;
}

// A bad request raises an asynchronous event at the responder's QP.
void responder_errors() {
  const Loopback access;
  access.post(IBV_WR_RDMA_WRITE, {access.sge(0, 8)}, kLoopbackBufferBytes);
  CHECK(expect_async_event(access, IBV_EVENT_QP_ACCESS_ERR).element.qp == access.qps[kResponder] &&
        ibv_destroy_qp(access.qps[kResponder]) == 0);
  const Loopback request;
  request.post(IBV_WR_ATOMIC_FETCH_AND_ADD, {request.sge(0, 8)}, /*remote_offset=*/4);
  CHECK(expect_async_event(request, IBV_EVENT_QP_REQ_ERR).element.qp == request.qps[kResponder]);
  // A QP can be destroyed while its event is still unread.
  const Loopback unread;
  unread.post(IBV_WR_RDMA_WRITE, {unread.sge(0, 8)}, kLoopbackBufferBytes);
  unread.poll(kRequester, IBV_WC_REM_ACCESS_ERR);
  CHECK(ibv_destroy_qp(unread.qps[kResponder]) == 0);
}

// Overrunning a CQ raises an event for the CQ, and then one for its QP.
void overrun() {
  const Loopback loopback({.cq_entries = 3});
  for (int round = 0; round < 5; ++round) loopback.post(IBV_WR_RDMA_WRITE, {});
  CHECK(expect_async_event(loopback, IBV_EVENT_CQ_ERR).element.cq == loopback.cqs[kRequester]);
  CHECK(expect_async_event(loopback, IBV_EVENT_QP_FATAL).element.qp == loopback.qps[kRequester]);
}

// The test that runs this case injects a fault, which takes the link down and brings it up again.
void port() {
  const Loopback loopback;
  loopback.post(IBV_WR_RDMA_WRITE, {});  // the fault's time counts from the first doorbell
  CHECK(expect_async_event(loopback, IBV_EVENT_PORT_ERR).element.port_num == 1);
  expect_async_event(loopback, IBV_EVENT_PORT_ACTIVE);
}

// Two QPs take their receives from one SRQ, which also raises its limit event and its last-WQE event.
void shared_receives() {
  const Loopback loopback({.has_srq = true});
  ibv_srq_attr attributes{};
  CHECK(ibv_query_srq(loopback.srq, &attributes) == 0 && attributes.max_wr >= 4 && attributes.max_sge >= 2);
  const auto buffer_offset = [](std::uint64_t id) { return kSecondHalf + 4096 * (id % 4); };
  const auto post_to_srq = [&](std::uint64_t id) {
    std::array sg_list{loopback.sge(buffer_offset(id), 1000), loopback.sge(buffer_offset(id) + 1000, 2000)};
    ibv_recv_wr request{.wr_id = id, .next = nullptr, .sg_list = sg_list.data(), .num_sge = 2};
    ibv_recv_wr* bad_request = nullptr;
    CHECK(ibv_post_srq_recv(loopback.srq, &request, &bad_request) == 0);
  };
  for (std::uint64_t id = 0; id < 3; ++id) post_to_srq(id);
  // The two QPs send alternately, for many laps of the SRQ's free list.
  for (std::uint64_t id = 0; id < 100; ++id) {
    const std::size_t sender = id % 2;
    const std::size_t receiver = 1 - sender;
    loopback.post(IBV_WR_SEND, {loopback.sge(id, 3000)}, /*remote_offset=*/0, /*send_flags=*/0, sender);
    const ibv_wc received = loopback.poll(receiver);
    CHECK(received.wr_id == id && received.byte_len == 3000 &&
          received.qp_num == loopback.qps.at(receiver)->qp_num);
    CHECK(std::memcmp(loopback.memory + buffer_offset(id), loopback.memory + id, 3000) == 0);
    loopback.poll(sender);
    post_to_srq(id + 3);
  }
  // Three receives are posted. The limit is disarmed, and reads as 0, once fewer than two are left.
  attributes.srq_limit = 2;
  CHECK(ibv_modify_srq(loopback.srq, &attributes, IBV_SRQ_LIMIT) == 0 &&
        ibv_modify_srq(loopback.srq, &attributes, IBV_SRQ_MAX_WR) == EINVAL);
  for (const std::uint32_t limit : {2U, 0U}) {
    loopback.post(IBV_WR_SEND, {});
    loopback.poll(kRequester);
    CHECK(ibv_query_srq(loopback.srq, &attributes) == 0 && attributes.srq_limit == limit);
  }
  CHECK(expect_async_event(loopback, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == loopback.srq);
  ibv_qp_attr error_state{};
  error_state.qp_state = IBV_QPS_ERR;
  CHECK(ibv_modify_qp(loopback.qps[kResponder], &error_state, IBV_QP_STATE) == 0);
  CHECK(expect_async_event(loopback, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == loopback.qps[kResponder]);
  CHECK(ibv_destroy_srq(loopback.srq) == EBUSY);
  CHECK(ibv_destroy_qp(loopback.qps[kRequester]) == 0 && ibv_destroy_qp(loopback.qps[kResponder]) == 0 &&
        ibv_destroy_srq(loopback.srq) == 0);
}

// UC drops a send that finds no receive, and a write that is out of bounds. The sender sees no error, and
// later messages still arrive.
void unreliable_connection() {
  const Loopback loopback({.type = IBV_QPT_UC});
  loopback.post(IBV_WR_SEND, {loopback.sge(0, 3000)});
  loopback.post(IBV_WR_RDMA_WRITE, {loopback.sge(0, 3000)}, kLoopbackBufferBytes);
  loopback.post(IBV_WR_RDMA_WRITE, {loopback.sge(1, 3000)}, kSecondHalf);
  for (int message = 0; message < 3; ++message) loopback.poll(kRequester);
  while (std::memcmp(loopback.memory + kSecondHalf, loopback.memory + 1, 3000) != 0) sched_yield();
  loopback.post_receive({loopback.sge(kSecondHalf, 3000)});
  loopback.post(IBV_WR_SEND, {loopback.sge(2, 2500)});
  CHECK(loopback.poll(kResponder).byte_len == 2500 &&
        std::memcmp(loopback.memory + kSecondHalf, loopback.memory + 2, 2500) == 0);
}

// UD checks the Q_Key and the MTU, and delivers a GRH from which the receiver can address a reply.
void datagrams() {
  constexpr std::uint8_t kTrafficClass = 0x68;
  constexpr std::uint32_t kMtu = 4096;
  // A Q_Key with its top bit set means that the sending QP's own Q_Key is used.
  constexpr std::uint32_t kUseOwnQkey = 1U << 31;
  // The port's four GIDs are RoCEv1 and RoCEv2, each with a link-local and an IPv4 address.
  for (const std::uint8_t gid_index : {0, 1, 2, 3}) {
    const Loopback loopback({.gid_index = gid_index, .type = IBV_QPT_UD});
    ibv_ah_attr path{};
    path.is_global = 1;
    path.port_num = kPortNumber;
    path.grh.sgid_index = gid_index;
    path.grh.hop_limit = kHopLimit;
    path.grh.traffic_class = kTrafficClass;
    CHECK(ibv_query_gid(loopback.context, kPortNumber, gid_index, &path.grh.dgid) == 0);
    ibv_ah* const address_handle = ibv_create_ah(loopback.pd, &path);
    const auto send = [&](std::uint32_t length, std::uint32_t qkey, ibv_wc_status status = IBV_WC_SUCCESS) {
      ibv_sge local = loopback.sge(0, length);
      ibv_send_wr request{};
      request.sg_list = &local;
      request.num_sge = 1;
      request.opcode = IBV_WR_SEND;
      request.wr.ud = {address_handle, loopback.qps[kResponder]->qp_num, qkey};
      ibv_send_wr* bad_request = nullptr;
      CHECK(ibv_post_send(loopback.qps[kRequester], &request, &bad_request) == 0);
      loopback.poll(kRequester, status);
    };
    loopback.post_receive({loopback.sge(kSecondHalf, 24), loopback.sge(kSecondHalf + 24, 5000)});
    send(10, kQkey + 1);  // the receiver drops this one
    send(kMtu, kUseOwnQkey);
    ibv_wc received = loopback.poll(kResponder);
    CHECK(received.byte_len == kGrhBytes + kMtu && received.src_qp == loopback.qps[kRequester]->qp_num &&
          (received.wc_flags & IBV_WC_GRH) != 0);
    CHECK(std::memcmp(loopback.memory + kSecondHalf + kGrhBytes, loopback.memory, kMtu) == 0);
    ibv_ah_attr reply_path{};
    CHECK(ibv_init_ah_from_wc(loopback.context, kPortNumber, &received,
                              reinterpret_cast<ibv_grh*>(loopback.memory + kSecondHalf), &reply_path) == 0);
    CHECK(reply_path.grh.sgid_index == gid_index && reply_path.grh.traffic_class == kTrafficClass &&
          std::memcmp(&reply_path.grh.dgid, &path.grh.dgid, sizeof(ibv_gid)) == 0);
    send(kMtu + 1, kQkey, IBV_WC_LOC_LEN_ERR);
  }
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"arming", arming},
                   {"responder_errors", responder_errors},
                   {"overrun", overrun},
                   {"port", port},
                   {"shared_receives", shared_receives},
                   {"unreliable_connection", unreliable_connection},
                   {"datagrams", datagrams}});
}
