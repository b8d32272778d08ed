// What rdma-core's own suite leaves out of multicast, XRC, DC and memory windows, and how processes come and
// go.
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <thread>

#include "tests/programs/twin.hpp"
#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

struct Pair {
  explicit Pair(const Device& device, const EndOptions& options = {})
      : a(device, options), b(device, options) {
    connect();
    std::iota(a.memory.begin(), a.memory.end(), 1);
  }
  void connect() {
    a.connect(b.card());
    b.connect(a.card());
  }
  End a;
  End b;
};

void send_datagram(const End& end, const ibv_gid& gid, std::uint16_t lid, std::uint32_t qp, ibv_sge piece) {
  ibv_ah_attr path = end.device.path_to(gid, lid);
  ibv_send_wr work = end.request(IBV_WR_SEND);
  work.wr.ud = {ibv_create_ah(end.device.pd, &path), qp, End::kQkey};
  CHECK(work.wr.ud.ah != nullptr && end.post(work, {piece}) == 0);
}

// A process on each of four hosts.
struct Quartet {
  Quartet() {
    while (twins.size() < 3 && host == 0)
      host = twins.emplace_back(twins.size() + 1).is_child() ? static_cast<int>(twins.size()) : 0;
  }
  void meet() const {
    for (int round = 0; round < 2; ++round)
      std::for_each(host == 0 ? twins.begin() : twins.end() - 1, twins.end(),
                    [](const Twin& twin) { twin.exchange(); });
  }
  void join() const {
    std::for_each(twins.rbegin(), twins.rend(), [](const Twin& twin) { twin.join(); });
  }
  std::vector<Twin> twins;
  int host = 0;
};

// Each host gives two datagrams of 256 bytes, in an order of its own, and gets two sums.
template <class T>
void reduction() {
  const Quartet quartet;
  const Device device;
  End end(device, {.type = IBV_QPT_UD});
  end.connect(end.card());
  const std::uint16_t lid = device.port.lid != 0 ? 0xc001 : 0;
  ibv_gid group{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 83, std::is_floating_point_v<T>, 7}};
  group.raw[0] = lid != 0 ? 0xff : 0;
  CHECK(ibv_attach_mcast(end.qp, &group, lid) == 0);
  CHECK(end.post_receive(end.piece(1000 - 40, 296), 0) == 0 &&
        end.post_receive(end.piece(2000 - 40, 296), 1) == 0);
  const auto words = [&](std::size_t offset) { return reinterpret_cast<T*>(&end.memory[offset]); };
  for (int at = 0; at < 128; ++at) words(0)[at] = static_cast<T>(at * (quartet.host + 1));
  quartet.meet();
  ibv_ah_attr path = device.path_to(group, lid);
  ibv_send_wr work = end.request(IBV_WR_SEND_WITH_IMM);
  work.wr.ud = {ibv_create_ah(device.pd, &path), 0xffffff, End::kQkey};
  for (const int turn : {0, 1}) {
    work.imm_data = (turn + quartet.host) % 2;
    CHECK(end.post(work, {end.piece(std::size_t{256} * work.imm_data, 256)}) == 0);
  }
  int sums = 0;
  while (const auto entry = end.poll_for(std::chrono::milliseconds(10))) {
    if (entry->opcode != IBV_WC_RECV) continue;
    ++sums;
    for (std::uint32_t at = 0; at < 64; ++at)
      CHECK(words(1000 * (entry->wr_id + 1))[at] == static_cast<T>(10 * (64 * entry->imm_data + at)));
  }
  CHECK(sums == 2 && ibv_detach_mcast(end.qp, &group, lid) == 0);
  quartet.join();
}

// Hosts 0, 1 and 3 are members, and 2 is not. Each gets one copy, the sender too, until it leaves.
void multicast() {
  const Quartet quartet;
  const int host = quartet.host;
  const Device device;
  End end(device, {.type = IBV_QPT_UD});
  end.connect(end.card());
  const ibv_gid group = device.port.lid != 0
                            ? ibv_gid{{0xff, 0x12, 0x40, 0x1b, 0xff, 0xff}}
                            : ibv_gid{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 2, 3}};
  const std::uint16_t lid = device.port.lid != 0 ? 0xc001 : 0;
  CHECK(host == 2 || (ibv_attach_mcast(end.qp, &group, lid) == 0 && ibv_destroy_qp(end.qp) == EBUSY));
  for (const bool member : {host != 2, host < 2}) {
    CHECK(end.post_receive(end.piece(0, 100)) == 0 && end.post_receive(end.piece(0, 100)) == 0);
    quartet.meet();
    if (host == 0) send_datagram(end, group, lid, 0xffffff, end.piece(200, 60));
    int copies = 0;
    while (const auto entry = end.poll_for(std::chrono::milliseconds(10)))
      copies += entry->opcode == IBV_WC_RECV && entry->byte_len == 100 ? 1 : 0;
    CHECK(copies == (member ? 1 : 0));
    if (host == 3 && member) CHECK(ibv_detach_mcast(end.qp, &group, lid) == 0);
  }
  CHECK(ibv_detach_mcast(end.qp, &group, lid) == (host < 2 ? 0 : EINVAL));
  quartet.join();
}

void send_queue_error() {
  const Device device;
  Pair pair(device, {.type = IBV_QPT_UD});
  const auto send = [&](const End& from, const End& to, std::uint32_t size) {
    send_datagram(from, device.gid.gid, device.port.lid, to.qp->qp_num, from.piece(0, size));
  };
  CHECK(pair.a.post_receive(pair.a.piece(0, 100)) == 0 && pair.b.post_receive(pair.b.piece(0, 100)) == 0);
  send(pair.a, pair.b, 5000);
  CHECK(pair.a.poll().status == IBV_WC_LOC_LEN_ERR && pair.a.state() == IBV_QPS_SQE);
  send(pair.b, pair.a, 8);
  CHECK(pair.a.succeed().byte_len == 48 && pair.b.succeed().opcode == IBV_WC_SEND);
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  CHECK(ibv_modify_qp(pair.a.qp, &attributes, IBV_QP_STATE) == 0);
  send(pair.a, pair.b, 9);
  CHECK(pair.b.succeed().byte_len == 49);
}

// A window of type 2 gives its own range and rights, through its own QP, until the peer invalidates it.
void windows() {
  const Device device;
  Pair pair(device, {.region_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND});
  Pair other(device);
  ibv_mw* const window = ibv_alloc_mw(device.pd, IBV_MW_TYPE_2);
  ibv_send_wr bind = pair.b.request(IBV_WR_BIND_MW);
  bind.bind_mw = {
      window, ibv_inc_rkey(window->rkey), {pair.b.region, pair.b.address(64), 64, IBV_ACCESS_REMOTE_WRITE}};
  CHECK(pair.b.post(bind, {}) == 0 && pair.b.succeed().opcode == IBV_WC_BIND_MW);
  const auto attempt = [&](Pair& through, ibv_wr_opcode opcode, std::size_t offset) {
    ibv_send_wr work = through.a.request(opcode);
    work.wr.rdma = {pair.b.address(offset), bind.bind_mw.rkey};
    CHECK(through.a.post(work, {through.a.piece(0, 8)}) == 0);
    const ibv_wc_status status = through.a.poll().status;
    through.connect();
    return status;
  };
  CHECK(attempt(pair, IBV_WR_RDMA_WRITE, 120) == IBV_WC_SUCCESS && pair.b.memory[127] == 8);
  for (const std::size_t outside : {57, 121})
    CHECK(attempt(pair, IBV_WR_RDMA_WRITE, outside) == IBV_WC_REM_ACCESS_ERR);
  CHECK(attempt(pair, IBV_WR_RDMA_READ, 64) == IBV_WC_REM_ACCESS_ERR &&
        attempt(other, IBV_WR_RDMA_WRITE, 64) == IBV_WC_REM_ACCESS_ERR);
  CHECK(pair.b.post(bind, {}) == 0 && pair.b.poll().status == IBV_WC_MW_BIND_ERR);
  pair.connect();
  ibv_send_wr invalidate = pair.a.request(IBV_WR_SEND_WITH_INV);
  invalidate.invalidate_rkey = bind.bind_mw.rkey;
  CHECK(pair.b.post_receive(pair.b.piece(1000, 9000)) == 0 &&
        pair.a.post(invalidate, {pair.a.piece(0, 9000)}) == 0);
  CHECK(pair.b.succeed().invalidated_rkey == bind.bind_mw.rkey && pair.a.succeed().opcode == IBV_WC_SEND);
  CHECK(attempt(pair, IBV_WR_RDMA_WRITE, 64) == IBV_WC_REM_ACCESS_ERR && ibv_dealloc_mw(window) == 0);
}

// A hole in the middle of a long message fails it, whichever end it is at.
void holes() {
  constexpr std::size_t kPage = 4096;
  constexpr std::uint32_t kLength = 200 * kPage;
  const Device device;
  Pair pair(device, {.size = kLength});
  auto* const pages =
      static_cast<char*>(mmap(nullptr, kLength, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(ibv_reg_mr(device.pd, pages, kLength, IBV_ACCESS_LOCAL_WRITE) == nullptr && errno == EFAULT);
  CHECK(mprotect(pages, kLength, PROT_READ | PROT_WRITE) == 0);
  const ibv_mr* const region = ibv_reg_mr(device.pd, pages, kLength, kAllRights);
  CHECK(region != nullptr && mprotect(pages + 190 * kPage, kPage, PROT_NONE) == 0);
  CHECK(ibv_reg_mr(device.pd, pages, kLength, 0) == nullptr && errno == EFAULT);
  const auto start = reinterpret_cast<std::uintptr_t>(pages);
  CHECK(pair.a.post(IBV_WR_RDMA_WRITE, {start, kLength, region->lkey}) == 0 &&
        pair.a.poll().status == IBV_WC_LOC_PROT_ERR);
  pair.connect();
  pair.a.peer.address = start;
  pair.a.peer.rkey = region->rkey;
  CHECK(pair.a.post(IBV_WR_RDMA_WRITE, pair.a.piece(0, kLength)) == 0 &&
        pair.a.poll().status == IBV_WC_REM_ACCESS_ERR);
}

// A receive QP outlives the process that made it, and delivers into another's SRQ.
void shared_xrc() {
  const Twin twin(0);
  const Device device;
  ibv_xrcd_init_attr domain{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                            open("domain", O_CREAT | O_RDONLY, 0600), O_CREAT};
  ibv_xrcd* const xrcd = ibv_open_xrcd(device.context, &domain);
  End end(device);
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = end.cq;
  attributes.cap = {4, 0, 1, 0, 0};
  attributes.qp_type = twin.is_child() ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND;
  attributes.sq_sig_all = 1;
  attributes.comp_mask = twin.is_child() ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD;
  attributes.pd = device.pd;
  attributes.xrcd = xrcd;
  CHECK(xrcd != nullptr && ibv_destroy_qp(end.qp) == 0);
  end.qp = ibv_create_qp_ex(device.context, &attributes);
  end.connect(twin.exchange(end.card()));
  ibv_qp_open_attr wanted{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, end.peer.qp,
                          xrcd, nullptr, IBV_QPT_XRC_RECV};
  ibv_qp* const held = ibv_open_qp(device.context, &wanted);
  CHECK((held == nullptr) == twin.is_child());
  twin.exchange();
  twin.join();

  ibv_srq_init_attr_ex shared{
      nullptr,
      {4, 1, 0},
      IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
      IBV_SRQT_XRC,
      device.pd,
      xrcd,
      end.cq,
      {}};
  ibv_srq* const srq = ibv_create_srq_ex(device.context, &shared);
  ibv_sge room = end.piece(100, 8);
  ibv_recv_wr receive{7, nullptr, &room, 1};
  ibv_recv_wr* bad = nullptr;
  ibv_send_wr work = end.request(IBV_WR_SEND);
  end.memory[0] = 42;
  CHECK(ibv_post_srq_recv(srq, &receive, &bad) == 0 &&
        ibv_get_srq_num(srq, &work.qp_type.xrc.remote_srqn) == 0 && end.post(work, {end.piece(0, 8)}) == 0);
  CHECK(end.succeed().wr_id == 7 && end.succeed().opcode == IBV_WC_SEND && end.memory[100] == 42);
  // `held` is left to the exit: libmlx5 44 crashes in freeing the doorbell record that an opened QP lacks.
  CHECK(ibv_close_xrcd(xrcd) == EBUSY && ibv_destroy_srq(srq) == 0);
}

constexpr std::uint64_t kDcKey = 0x1122334455667788;

void make_dynamic(End& end, mlx5dv_dc_type type) {
  const bool target = type == MLX5DV_DCTYPE_DCT;
  ibv_srq_init_attr shared{nullptr, {4, 1, 0}};
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = attributes.recv_cq = end.cq;
  attributes.srq = target ? ibv_create_srq(end.device.pd, &shared) : nullptr;
  attributes.cap = {End::kDepth, 0, 1, 0, 0};
  attributes.qp_type = IBV_QPT_DRIVER;
  attributes.sq_sig_all = 1;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD | (target ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
  attributes.pd = end.device.pd;
  attributes.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  mlx5dv_qp_init_attr dynamic{};
  dynamic.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
  dynamic.dc_init_attr.dc_type = type;
  dynamic.dc_init_attr.dct_access_key = target ? kDcKey : 0;
  CHECK(ibv_destroy_qp(end.qp) == 0);
  end.qp = mlx5dv_create_qp(end.device.context, &attributes, &dynamic);
  ibv_qp_attr values{};
  values.path_mtu = IBV_MTU_1024;
  values.qp_access_flags = kAllRights;
  values.ah_attr = end.device.path_to(end.device.gid.gid, end.device.port.lid);
  values.port_num = values.max_rd_atomic = 1;
  values.timeout = values.retry_cnt = 7;
  const auto move = [&](ibv_qp_state state, int mask) {
    return values.qp_state = state, ibv_modify_qp(end.qp, &values, IBV_QP_STATE | mask) == 0;
  };
  CHECK(end.qp != nullptr &&
        move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (target ? IBV_QP_ACCESS_FLAGS : 0)));
  CHECK(move(IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV | (target ? IBV_QP_MIN_RNR_TIMER : 0)));
  CHECK(target || move(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                                        IBV_QP_MAX_QP_RD_ATOMIC));
}

// Each of two initiators turns between both hosts' targets. Even with loss, every addition counts once.
void dynamic_connections() {
  constexpr std::uint8_t kEach = 24;
  const Twin twin;
  const Device device;
  End target(device);
  End initiator(device);
  make_dynamic(target, MLX5DV_DCTYPE_DCT);
  make_dynamic(initiator, MLX5DV_DCTYPE_DCI);
  const std::array<Card, 2> cards{target.card(), twin.exchange(target.card())};
  const auto add = [&](const Card& card, std::uint64_t key) {
    ibv_ah_attr path = device.path_to(card.gid, card.lid);
    ibv_qp_ex* const qp = ibv_qp_to_qp_ex(initiator.qp);
    ibv_wr_start(qp);
    ibv_wr_atomic_fetch_add(qp, card.rkey, card.address, 1);
    mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), ibv_create_ah(device.pd, &path), card.qp, key);
    ibv_wr_set_sge(qp, initiator.region->lkey, initiator.address(0), 8);
    CHECK(ibv_wr_complete(qp) == 0);
  };
  for (int turn = 0; turn < 2 * kEach; ++turn) add(cards.at(turn / 3 % 2), kDcKey);
  for (int turn = 0; turn < 2 * kEach; ++turn) initiator.succeed();
  add(cards[0], kDcKey + 1);
  CHECK(initiator.poll().status == IBV_WC_REM_ACCESS_ERR);
  twin.exchange();
  CHECK(target.memory[0] == 2 * kEach && target.state() == IBV_QPS_RTR);
  twin.join();
}

void peer_dies() {
  constexpr std::uint32_t kLength = 8 << 20;
  const Twin twin;
  const Device device;
  End end(device, {.size = kLength});
  end.connect(twin.exchange(end.card()));
  twin.exchange();
  if (twin.is_child()) {
    CHECK(end.post_receive(end.piece(0, 8)) == 0);
    end.succeed();
    raise(SIGKILL);
  }
  CHECK(end.post(IBV_WR_SEND, end.piece(0, 8)) == 0);
  for (int count = 0; count < 100; ++count) CHECK(end.post(IBV_WR_RDMA_WRITE, end.piece(0, kLength)) == 0);
  ibv_wc_status status = IBV_WC_SUCCESS;
  while (status == IBV_WC_SUCCESS) status = end.poll().status;
  CHECK(status == IBV_WC_RETRY_EXC_ERR && end.poll().status == IBV_WC_WR_FLUSH_ERR);
}

void hides_its_memory() {
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  const Device device;
}

void threads() {
  static const Device device;
  std::vector<std::jthread> workers(16);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      Pair pair(device);
      for (std::size_t offset = 0; offset < pair.a.memory.size(); offset += 4096) {
        CHECK(pair.a.post(IBV_WR_RDMA_WRITE, pair.a.piece(offset, 4096), offset) == 0);
        pair.a.succeed();
      }
      CHECK(pair.a.memory == pair.b.memory);
    });
  }
}

// The queues of the old program go with it, and the new one opens the device afresh.
void executes() {
  const Device device;
  const Pair pair(device);
  CHECK(pair.a.post(IBV_WR_RDMA_WRITE, pair.a.piece(0, 60000)) == 0);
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
