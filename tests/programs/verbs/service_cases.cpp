// Test cases for multicast, in-network reduction, XRC, DC and memory windows, where rdma-core's own suite has
// none, and for processes that use threads, call exec or die.
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>
#include <numeric>
#include <thread>

#include "tests/programs/forked_peer.hpp"
#include "tests/programs/verbs/endpoint.hpp"
#include "tests/programs/verbs/multicast_cases.hpp"

namespace verbatim::test {
namespace {

// Two connected endpoints on one device. The requester's buffer holds a pattern.
struct Pair {
  explicit Pair(const Device& device, const EndpointOptions& options = {})
      : requester(device, options), responder(device, options) {
    connect();
    std::iota(requester.memory.begin(), requester.memory.end(), 1);
  }
  void connect() {
    requester.connect(responder.connection_info());
    responder.connect(requester.connection_info());
  }

  Endpoint requester;
  Endpoint responder;
};

// A datagram over the MTU moves a UD QP to the SQE state. The QP still receives, and can return to RTS.
void send_queue_error() {
  const Device device;
  Pair pair(device, {.type = IBV_QPT_UD});
  const auto send = [&](const Endpoint& from, const Endpoint& to, std::uint32_t size) {
    send_datagram(from, device.gid.gid, device.port.lid, to.qp->qp_num, from.sge(0, size));
  };
  CHECK(pair.requester.post_receive(pair.requester.sge(0, 100)) == 0 &&
        pair.responder.post_receive(pair.responder.sge(0, 100)) == 0);
  send(pair.requester, pair.responder, 5000);
  CHECK(pair.requester.poll().status == IBV_WC_LOC_LEN_ERR && pair.requester.state() == IBV_QPS_SQE);
  send(pair.responder, pair.requester, 8);
  CHECK(pair.requester.poll_success().byte_len == kGrhBytes + 8 &&
        pair.responder.poll_success().opcode == IBV_WC_SEND);
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  CHECK(ibv_modify_qp(pair.requester.qp, &attributes, IBV_QP_STATE) == 0);
  send(pair.requester, pair.responder, 9);
  CHECK(pair.responder.poll_success().byte_len == kGrhBytes + 9);
}

// A type 2 memory window grants access only to its own range, with its own access flags, through the QP that
// bound it, and only until the peer invalidates it. This window covers bytes 64 to 127.
void windows() {
  const Device device;
  Pair pair(device, {.region_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND});
  Pair other_pair(device);
  ibv_mw* const window = ibv_alloc_mw(device.pd, IBV_MW_TYPE_2);
  ibv_send_wr bind = pair.responder.make_request(IBV_WR_BIND_MW);
  bind.bind_mw = {window,
                  ibv_inc_rkey(window->rkey),
                  {pair.responder.region, pair.responder.address(64), 64, IBV_ACCESS_REMOTE_WRITE}};
  CHECK(pair.responder.post(bind, {}) == 0 && pair.responder.poll_success().opcode == IBV_WC_BIND_MW);
  const auto try_access = [&](Pair& connection, ibv_wr_opcode opcode, std::size_t offset) {
    ibv_send_wr work = connection.requester.make_request(opcode);
    work.wr.rdma = {pair.responder.address(offset), bind.bind_mw.rkey};
    CHECK(connection.requester.post(work, {connection.requester.sge(0, 8)}) == 0);
    const ibv_wc_status status = connection.requester.poll().status;
    connection.connect();
    return status;
  };
  CHECK(try_access(pair, IBV_WR_RDMA_WRITE, 120) == IBV_WC_SUCCESS && pair.responder.memory[127] == 8);
  for (const std::size_t outside : {57, 121})
    CHECK(try_access(pair, IBV_WR_RDMA_WRITE, outside) == IBV_WC_REM_ACCESS_ERR);
  CHECK(try_access(pair, IBV_WR_RDMA_READ, 64) == IBV_WC_REM_ACCESS_ERR &&
        try_access(other_pair, IBV_WR_RDMA_WRITE, 64) == IBV_WC_REM_ACCESS_ERR);
  // A window that is still bound cannot be bound again.
  CHECK(pair.responder.post(bind, {}) == 0 && pair.responder.poll().status == IBV_WC_MW_BIND_ERR);
  pair.connect();
  ibv_send_wr invalidate = pair.requester.make_request(IBV_WR_SEND_WITH_INV);
  invalidate.invalidate_rkey = bind.bind_mw.rkey;
  CHECK(pair.responder.post_receive(pair.responder.sge(1000, 9000)) == 0 &&
        pair.requester.post(invalidate, {pair.requester.sge(0, 9000)}) == 0);
  CHECK(pair.responder.poll_success().invalidated_rkey == bind.bind_mw.rkey &&
        pair.requester.poll_success().opcode == IBV_WC_SEND);
  CHECK(try_access(pair, IBV_WR_RDMA_WRITE, 64) == IBV_WC_REM_ACCESS_ERR && ibv_dealloc_mw(window) == 0);
}

// An inaccessible page in the middle of a buffer makes registration fail. If the page becomes inaccessible
// later, a write fails, whether the buffer is its source or its destination.
void holes() {
  constexpr std::size_t kPageBytes = 4096;
  constexpr std::uint32_t kLength = 200 * kPageBytes;
  const Device device;
  Pair pair(device, {.buffer_bytes = kLength});
  auto* const pages =
      static_cast<char*>(mmap(nullptr, kLength, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(ibv_reg_mr(device.pd, pages, kLength, IBV_ACCESS_LOCAL_WRITE) == nullptr && errno == EFAULT);
  CHECK(mprotect(pages, kLength, PROT_READ | PROT_WRITE) == 0);
  const ibv_mr* const region = ibv_reg_mr(device.pd, pages, kLength, kAllAccess);
  CHECK(region != nullptr && mprotect(pages + 190 * kPageBytes, kPageBytes, PROT_NONE) == 0);
  CHECK(ibv_reg_mr(device.pd, pages, kLength, 0) == nullptr && errno == EFAULT);
  const auto start = reinterpret_cast<std::uintptr_t>(pages);
  CHECK(pair.requester.post(IBV_WR_RDMA_WRITE, {start, kLength, region->lkey}) == 0 &&
        pair.requester.poll().status == IBV_WC_LOC_PROT_ERR);
  pair.connect();
  pair.requester.peer.address = start;
  pair.requester.peer.rkey = region->rkey;
  CHECK(pair.requester.post(IBV_WR_RDMA_WRITE, pair.requester.sge(0, kLength)) == 0 &&
        pair.requester.poll().status == IBV_WC_REM_ACCESS_ERR);
}

// An XRC receive QP outlives the child process that created it, and delivers into an SRQ of the parent.
void shared_xrc() {
  const ForkedPeer twin(/*child_host=*/0);
  const Device device;
  ibv_xrcd_init_attr domain{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                            open("domain", O_CREAT | O_RDONLY, 0600), O_CREAT};
  ibv_xrcd* const xrcd = ibv_open_xrcd(device.context, &domain);
  Endpoint endpoint(device);
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = endpoint.cq;
  attributes.cap.max_send_wr = 4;
  attributes.cap.max_send_sge = 1;
  attributes.qp_type = twin.is_child() ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND;
  attributes.sq_sig_all = 1;
  attributes.comp_mask = twin.is_child() ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD;
  attributes.pd = device.pd;
  attributes.xrcd = xrcd;
  CHECK(xrcd != nullptr && ibv_destroy_qp(endpoint.qp) == 0);
  endpoint.qp = ibv_create_qp_ex(device.context, &attributes);
  endpoint.connect(twin.exchange(endpoint.connection_info()));
  ibv_qp_open_attr open_attributes{
      .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
      .qp_num = endpoint.peer.qp,
      .xrcd = xrcd,
      .qp_context = nullptr,
      .qp_type = IBV_QPT_XRC_RECV};
  ibv_qp* const opened_qp = ibv_open_qp(device.context, &open_attributes);
  CHECK((opened_qp == nullptr) == twin.is_child());
  twin.exchange();
  twin.join();

  ibv_srq_init_attr_ex srq_attributes{};
  srq_attributes.attr.max_wr = 4;
  srq_attributes.attr.max_sge = 1;
  srq_attributes.comp_mask =
      IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
  srq_attributes.srq_type = IBV_SRQT_XRC;
  srq_attributes.pd = device.pd;
  srq_attributes.xrcd = xrcd;
  srq_attributes.cq = endpoint.cq;
  ibv_srq* const srq = ibv_create_srq_ex(device.context, &srq_attributes);
  ibv_sge receive_buffer = endpoint.sge(100, 8);
  ibv_recv_wr receive{.wr_id = 7, .next = nullptr, .sg_list = &receive_buffer, .num_sge = 1};
  ibv_recv_wr* bad_request = nullptr;
  ibv_send_wr work = endpoint.make_request(IBV_WR_SEND);
  endpoint.memory[0] = 42;
  CHECK(ibv_post_srq_recv(srq, &receive, &bad_request) == 0 &&
        ibv_get_srq_num(srq, &work.qp_type.xrc.remote_srqn) == 0 &&
        endpoint.post(work, {endpoint.sge(0, 8)}) == 0);
  CHECK(endpoint.poll_success().wr_id == 7 && endpoint.poll_success().opcode == IBV_WC_SEND &&
        endpoint.memory[100] == 42);
  // `opened_qp` is never destroyed, because libmlx5 44 would crash freeing a doorbell record that it does not
  // have.
  CHECK(ibv_close_xrcd(xrcd) == EBUSY && ibv_destroy_srq(srq) == 0);
}

constexpr std::uint64_t kDcKey = 0x1122334455667788;

// Replaces the endpoint's QP with a DC target (DCT) or a DC initiator (DCI), and makes it ready.
void replace_with_dc_qp(Endpoint& endpoint, mlx5dv_dc_type type) {
  const bool is_target = type == MLX5DV_DCTYPE_DCT;
  ibv_srq_init_attr srq_attributes{.srq_context = nullptr,
                                   .attr = {.max_wr = 4, .max_sge = 1, .srq_limit = 0}};
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = endpoint.cq;
  attributes.recv_cq = endpoint.cq;
  attributes.srq = is_target ? ibv_create_srq(endpoint.device.pd, &srq_attributes) : nullptr;
  attributes.cap.max_send_wr = Endpoint::kQueueDepth;
  attributes.cap.max_send_sge = 1;
  attributes.qp_type = IBV_QPT_DRIVER;
  attributes.sq_sig_all = 1;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD | (is_target ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
  attributes.pd = endpoint.device.pd;
  attributes.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  mlx5dv_qp_init_attr dc_attributes{};
  dc_attributes.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
  dc_attributes.dc_init_attr.dc_type = type;
  dc_attributes.dc_init_attr.dct_access_key = is_target ? kDcKey : 0;
  CHECK(ibv_destroy_qp(endpoint.qp) == 0);
  endpoint.qp = mlx5dv_create_qp(endpoint.device.context, &attributes, &dc_attributes);
  ibv_qp_attr qp_attributes{};
  qp_attributes.path_mtu = IBV_MTU_1024;
  qp_attributes.qp_access_flags = kAllAccess;
  qp_attributes.ah_attr = endpoint.device.path_to(endpoint.device.gid.gid, endpoint.device.port.lid);
  qp_attributes.port_num = kPortNumber;
  qp_attributes.max_rd_atomic = 1;
  qp_attributes.timeout = 7;  // 4.096 us * 2^7
  qp_attributes.retry_cnt = 7;
  const auto move_to = [&](ibv_qp_state state, int mask) {
    qp_attributes.qp_state = state;
    return ibv_modify_qp(endpoint.qp, &qp_attributes, IBV_QP_STATE | mask) == 0;
  };
  CHECK(endpoint.qp != nullptr &&
        move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_target ? IBV_QP_ACCESS_FLAGS : 0)));
  CHECK(move_to(IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV | (is_target ? IBV_QP_MIN_RNR_TIMER : 0)));
  if (!is_target)
    CHECK(move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                                   IBV_QP_MAX_QP_RD_ATOMIC));
}

// Each of two hosts has a DC initiator that alternates between both hosts' DC targets. Every atomic addition
// must take effect exactly once, even if packets are lost.
void dynamic_connections() {
  constexpr std::uint8_t kAdditionsPerTarget = 24;
  const ForkedPeer twin;
  const Device device;
  Endpoint target(device);
  Endpoint initiator(device);
  replace_with_dc_qp(target, MLX5DV_DCTYPE_DCT);
  replace_with_dc_qp(initiator, MLX5DV_DCTYPE_DCI);
  const std::array<ConnectionInfo, 2> targets{target.connection_info(),
                                              twin.exchange(target.connection_info())};
  const auto add = [&](const ConnectionInfo& destination, std::uint64_t key) {
    ibv_ah_attr path = device.path_to(destination.gid, destination.lid);
    ibv_qp_ex* const qp = ibv_qp_to_qp_ex(initiator.qp);
    ibv_wr_start(qp);
    ibv_wr_atomic_fetch_add(qp, destination.rkey, destination.address, 1);
    mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), ibv_create_ah(device.pd, &path), destination.qp,
                          key);
    ibv_wr_set_sge(qp, initiator.region->lkey, initiator.address(0), 8);
    CHECK(ibv_wr_complete(qp) == 0);
  };
  // The initiator changes its target after every three additions.
  for (int count = 0; count < 2 * kAdditionsPerTarget; ++count) add(targets.at(count / 3 % 2), kDcKey);
  for (int count = 0; count < 2 * kAdditionsPerTarget; ++count) initiator.poll_success();
  add(targets[0], kDcKey + 1);
  CHECK(initiator.poll().status == IBV_WC_REM_ACCESS_ERR);
  twin.exchange();
  CHECK(target.memory[0] == 2 * kAdditionsPerTarget && target.state() == IBV_QPS_RTR);
  twin.join();
}

// The receiver is killed during a stream of writes. The sender runs out of retries, and its queue is flushed.
void peer_dies() {
  constexpr std::uint32_t kLength = 8 << 20;
  const ForkedPeer twin;
  const Device device;
  Endpoint endpoint(device, {.buffer_bytes = kLength});
  endpoint.connect(twin.exchange(endpoint.connection_info()));
  twin.exchange();
  if (twin.is_child()) {
    CHECK(endpoint.post_receive(endpoint.sge(0, 8)) == 0);
    endpoint.poll_success();
    raise(SIGKILL);
  }
  CHECK(endpoint.post(IBV_WR_SEND, endpoint.sge(0, 8)) == 0);
  for (int count = 0; count < 100; ++count)
    CHECK(endpoint.post(IBV_WR_RDMA_WRITE, endpoint.sge(0, kLength)) == 0);
  ibv_wc_status status = IBV_WC_SUCCESS;
  while (status == IBV_WC_SUCCESS) status = endpoint.poll().status;
  CHECK(status == IBV_WC_RETRY_EXC_ERR && endpoint.poll().status == IBV_WC_WR_FLUSH_ERR);
}

// Other processes of the same user, such as the simulator, may not access the memory of a non-dumpable
// process. The emulated NIC therefore cannot work for this process.
void hides_its_memory() {
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  const Device device;
}

// Many threads use one device at once, each with its own QPs.
void threads() {
  static const Device device;
  std::vector<std::jthread> workers(16);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      Pair pair(device);
      for (std::size_t offset = 0; offset < pair.requester.memory.size(); offset += 4096) {
        CHECK(pair.requester.post(IBV_WR_RDMA_WRITE, pair.requester.sge(offset, 4096), offset) == 0);
        pair.requester.poll_success();
      }
      CHECK(pair.requester.memory == pair.responder.memory);
    });
  }
}

// exec destroys the old program's QPs, even with a write in flight, and the new program can open the device.
void executes() {
  const Device device;
  const Pair pair(device);
  CHECK(pair.requester.post(IBV_WR_RDMA_WRITE, pair.requester.sge(0, 60000)) == 0);
  execl("/proc/self/exe", "service_cases", "threads", nullptr);
  CHECK(false);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"multicast", multicast},
                   {"sum_integers", reduction<int>},
                   {"sum_floats", reduction<float>},
                   {"send_queue_error", send_queue_error},
                   {"windows", windows},
                   {"holes", holes},
                   {"shared_xrc", shared_xrc},
                   {"dynamic_connections", dynamic_connections},
                   {"peer_dies", peer_dies},
                   {"threads", threads},
                   {"hides_its_memory", hides_its_memory},
                   {"executes", executes}});
}
