// Completion channels, asynchronous events, shared receive queues, UC and UD, through stock verbs.
#include <fcntl.h>

#include "tests/programs/verbs/verbs_loop.hpp"

namespace verbatim::test {
namespace {

bool has_event(const Loop& loop, ibv_cq* expected = nullptr) {
  ibv_cq* cq = nullptr;
  void* unused = nullptr;
  // The yield lets the NIC see an arming that has just happened.
  sched_yield();
  const int flags = fcntl(loop.channel->fd, F_GETFL);
  fcntl(loop.channel->fd, F_SETFL, expected != nullptr ? flags & ~O_NONBLOCK : flags | O_NONBLOCK);
  if (ibv_get_cq_event(loop.channel, &cq, &unused) != 0) return false;
  ibv_ack_cq_events(cq, 1);
  return expected == nullptr || cq == expected;
}

void exchange(const Loop& loop, unsigned flags = 0) {
  loop.post_receive({loop.piece(kSize / 2, 8)});
  loop.post(IBV_WR_SEND, {loop.piece(0, 8)}, 0, flags);
}

void arming() {
  const Loop loop({.channel = true});
  const auto settle = [&] { return loop.poll(0), loop.poll(1), true; };
  exchange(loop);
  CHECK(settle() && !has_event(loop));

  // Two CQs share one doorbell, and more turns than the arming's two-bit count has.
  for (int turn = 0; turn < 6; ++turn) {
    CHECK(ibv_req_notify_cq(loop.cqs[0], 0) == 0 && ibv_req_notify_cq(loop.cqs[1], 0) == 0 &&
          !has_event(loop));
    exchange(loop);
    CHECK(has_event(loop, loop.cqs[1]) && has_event(loop, loop.cqs[0]) && settle());
    exchange(loop);
    CHECK(settle() && !has_event(loop));
  }

  // As on mlx5, a completion that has not been polled counts at once.
  exchange(loop);
  loop.poll(0);
  CHECK(ibv_req_notify_cq(loop.cqs[1], 0) == 0 && has_event(loop, loop.cqs[1]));
  // But not twice, unless a poll has left it behind.
  CHECK(ibv_req_notify_cq(loop.cqs[1], 0) == 0 && !has_event(loop));
  exchange(loop);
  CHECK(has_event(loop, loop.cqs[1]) && ibv_req_notify_cq(loop.cqs[1], 0) == 0 && !has_event(loop));
  CHECK(settle() && has_event(loop, loop.cqs[1]));
  loop.poll(1);

  CHECK(ibv_req_notify_cq(loop.cqs[1], 1) == 0);
  exchange(loop);
  CHECK(settle() && !has_event(loop));
  exchange(loop, IBV_SEND_SOLICITED);
  CHECK(has_event(loop, loop.cqs[1]) && settle());

  // An unread event goes with its CQ, and leaves the other's.
  CHECK(ibv_req_notify_cq(loop.cqs[0], 0) == 0 && ibv_req_notify_cq(loop.cqs[1], 0) == 0);
  exchange(loop);
  CHECK(settle() && ibv_destroy_qp(loop.qps[1]) == 0 && ibv_destroy_cq(loop.cqs[1]) == 0);
  CHECK(has_event(loop, loop.cqs[0]) && !has_event(loop));
}

ibv_async_event next_event(const Loop& loop, ibv_event_type expected) {
  ibv_async_event event{};
  CHECK(ibv_get_async_event(loop.context, &event) == 0 && event.event_type == expected);
  ibv_ack_async_event(&event);
  return event;
}

void responder_errors() {
  const Loop access;
  access.post(IBV_WR_RDMA_WRITE, {access.piece(0, 8)}, kSize);
  CHECK(next_event(access, IBV_EVENT_QP_ACCESS_ERR).element.qp == access.qps[1] &&
        ibv_destroy_qp(access.qps[1]) == 0);
  const Loop request;
  request.post(IBV_WR_ATOMIC_FETCH_AND_ADD, {request.piece(0, 8)}, 4);
  CHECK(next_event(request, IBV_EVENT_QP_REQ_ERR).element.qp == request.qps[1]);
  // Its event is never read.
  const Loop unread;
  unread.post(IBV_WR_RDMA_WRITE, {unread.piece(0, 8)}, kSize);
  unread.poll(0, IBV_WC_REM_ACCESS_ERR);
  CHECK(ibv_destroy_qp(unread.qps[1]) == 0);
}

void overrun() {
  const Loop loop({.cq_entries = 3});
  for (int turn = 0; turn < 5; ++turn) loop.post(IBV_WR_RDMA_WRITE, {});
  CHECK(next_event(loop, IBV_EVENT_CQ_ERR).element.cq == loop.cqs[0]);
  CHECK(next_event(loop, IBV_EVENT_QP_FATAL).element.qp == loop.qps[0]);
}

void port() {
  const Loop loop;
  loop.post(IBV_WR_RDMA_WRITE, {});  // faults count from the first doorbell
  CHECK(next_event(loop, IBV_EVENT_PORT_ERR).element.port_num == 1);
  next_event(loop, IBV_EVENT_PORT_ACTIVE);
}

void shared_receives() {
  const Loop loop({.srq = true});
  ibv_srq_attr attributes{};
  CHECK(ibv_query_srq(loop.srq, &attributes) == 0 && attributes.max_wr >= 4 && attributes.max_sge >= 2);
  const auto offer = [&](std::uint64_t id) {
    std::array pieces{loop.piece(kSize / 2 + 4096 * (id % 4), 1000),
                      loop.piece(kSize / 2 + 4096 * (id % 4) + 1000, 2000)};
    ibv_recv_wr request{id, nullptr, pieces.data(), 2};
    ibv_recv_wr* bad = nullptr;
    CHECK(ibv_post_srq_recv(loop.srq, &request, &bad) == 0);
  };
  for (std::uint64_t id = 0; id < 3; ++id) offer(id);
  // Both QPs take from it, in turn, through many laps of its list.
  for (std::uint64_t id = 0; id < 100; ++id) {
    loop.post(IBV_WR_SEND, {loop.piece(id, 3000)}, 0, 0, id % 2);
    const ibv_wc received = loop.poll(1 - id % 2);
    CHECK(received.wr_id == id && received.byte_len == 3000 &&
          received.qp_num == loop.qps.at(1 - id % 2)->qp_num);
    CHECK(std::memcmp(loop.memory + kSize / 2 + 4096 * (id % 4), loop.memory + id, 3000) == 0);
    loop.poll(id % 2);
    offer(id + 3);
  }
  attributes.srq_limit = 2;
  CHECK(ibv_modify_srq(loop.srq, &attributes, IBV_SRQ_LIMIT) == 0 &&
        ibv_modify_srq(loop.srq, &attributes, IBV_SRQ_MAX_WR) == EINVAL);
  for (const std::uint32_t limit : {2U, 0U}) {
    loop.post(IBV_WR_SEND, {});
    loop.poll(0);
    CHECK(ibv_query_srq(loop.srq, &attributes) == 0 && attributes.srq_limit == limit);
  }
  CHECK(next_event(loop, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == loop.srq);
  ibv_qp_attr failed{};
  failed.qp_state = IBV_QPS_ERR;
  CHECK(ibv_modify_qp(loop.qps[1], &failed, IBV_QP_STATE) == 0);
  CHECK(next_event(loop, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == loop.qps[1]);
  CHECK(ibv_destroy_srq(loop.srq) == EBUSY);
  CHECK(ibv_destroy_qp(loop.qps[0]) == 0 && ibv_destroy_qp(loop.qps[1]) == 0 &&
        ibv_destroy_srq(loop.srq) == 0);
}

// The sender never learns what became of a message.
void unreliable_connection() {
  const Loop loop({.type = IBV_QPT_UC});
  loop.post(IBV_WR_SEND, {loop.piece(0, 3000)});
  loop.post(IBV_WR_RDMA_WRITE, {loop.piece(0, 3000)}, kSize);
  loop.post(IBV_WR_RDMA_WRITE, {loop.piece(1, 3000)}, kSize / 2);
  for (int message = 0; message < 3; ++message) loop.poll(0);
  while (std::memcmp(loop.memory + kSize / 2, loop.memory + 1, 3000) != 0) sched_yield();
  loop.post_receive({loop.piece(kSize / 2, 3000)});
  loop.post(IBV_WR_SEND, {loop.piece(2, 2500)});
  CHECK(loop.poll(1).byte_len == 2500 && std::memcmp(loop.memory + kSize / 2, loop.memory + 2, 2500) == 0);
}

void datagrams() {
  for (const std::uint8_t gid_index : {0, 1, 2, 3}) {
    const Loop loop({.gid_index = gid_index, .type = IBV_QPT_UD});
    ibv_ah_attr path{};
    path.is_global = path.port_num = 1;
    path.grh = {{}, 0, gid_index, 64, 0x68};
    CHECK(ibv_query_gid(loop.context, 1, gid_index, &path.grh.dgid) == 0);
    ibv_ah* const handle = ibv_create_ah(loop.pd, &path);
    const auto send = [&](std::uint32_t length, std::uint32_t qkey, ibv_wc_status status = IBV_WC_SUCCESS) {
      ibv_sge piece = loop.piece(0, length);
      ibv_send_wr request{};
      request.sg_list = &piece;
      request.num_sge = 1;
      request.opcode = IBV_WR_SEND;
      request.wr.ud = {handle, loop.qps[1]->qp_num, qkey};
      ibv_send_wr* bad = nullptr;
      CHECK(ibv_post_send(loop.qps[0], &request, &bad) == 0);
      loop.poll(0, status);
    };
    loop.post_receive({loop.piece(kSize / 2, 24), loop.piece(kSize / 2 + 24, 5000)});
    send(10, kQkey + 1);
    send(4096, 1U << 31);  // which stands for the sender's own
    ibv_wc received = loop.poll(1);
    CHECK(received.byte_len == 40 + 4096 && received.src_qp == loop.qps[0]->qp_num &&
          (received.wc_flags & IBV_WC_GRH) != 0);
    CHECK(std::memcmp(loop.memory + kSize / 2 + 40, loop.memory, 4096) == 0);
    ibv_ah_attr back{};
    CHECK(ibv_init_ah_from_wc(loop.context, 1, &received, reinterpret_cast<ibv_grh*>(loop.memory + kSize / 2),
                              &back) == 0);
    CHECK(back.grh.sgid_index == gid_index && back.grh.traffic_class == 0x68 &&
          std::memcmp(&back.grh.dgid, &path.grh.dgid, 16) == 0);
    send(4097, kQkey, IBV_WC_LOC_LEN_ERR);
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
