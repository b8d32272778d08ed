// Prints what a device does at the edges of the verbs, one line for each case. It asserts nothing: the same
// program runs on the emulated NIC and on soft-RoCE, and a test compares the lines.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

using namespace std::chrono_literals;

std::string name_of(ibv_wc_status status) {
  static const std::map<int, std::string> names{{IBV_WC_SUCCESS, "ok"},
                                                {IBV_WC_LOC_LEN_ERR, "loc_len"},
                                                {IBV_WC_LOC_QP_OP_ERR, "loc_qp_op"},
                                                {IBV_WC_LOC_PROT_ERR, "loc_prot"},
                                                {IBV_WC_WR_FLUSH_ERR, "flush"},
                                                {IBV_WC_LOC_ACCESS_ERR, "loc_access"},
                                                {IBV_WC_REM_INV_REQ_ERR, "rem_inv_req"},
                                                {IBV_WC_REM_ACCESS_ERR, "rem_access"},
                                                {IBV_WC_REM_OP_ERR, "rem_op"},
                                                {IBV_WC_RETRY_EXC_ERR, "retry_exc"},
                                                {IBV_WC_RNR_RETRY_EXC_ERR, "rnr_retry_exc"}};
  return names.contains(status) ? names.at(status) : std::to_string(status);
}

// Two ends on one device. `a` is the requester.
struct Pair {
  Pair(const Device& device, const EndOptions& first, const EndOptions& second)
      : a(device, first), b(device, second) {
    a.connect(b.card());
    b.connect(a.card());
    std::iota(a.memory.begin(), a.memory.end(), 1);
  }
  End a;
  End b;
};

// The statuses and IDs of so many completions, each given time to come, and of any more that are there by
// then.
std::string completions(const End& end, int expected) {
  std::string text;
  while (const std::optional<ibv_wc> entry = end.poll_for(expected-- > 0 ? 3s : 30ms))
    text += " " + name_of(entry->status) + (entry->wr_id != 0 ? "#" + std::to_string(entry->wr_id) : "");
  return text.empty() ? " none" : text;
}

std::string describe(const End& end, int expected) {
  constexpr std::array<const char*, 7> kStates{"reset", "init", "rtr", "rts", "sqd", "sqe", "err"};
  const std::string seen = completions(end, expected);
  return seen + " in " + kStates.at(end.state());
}

class Probe {
 public:
  // `act` returns the errno of posting.
  void run(const std::string& name, int requests, int receives, const std::function<int(End&, End&)>& act,
           const EndOptions& first = {}, const EndOptions& second = {}) const {
    Pair pair(device_, first, second);
    if (const int error = act(pair.a, pair.b); error != 0)
      return print(name, std::string(" ") + strerrorname_np(error));
    const std::string requester = describe(pair.a, requests);
    const bool moved = std::ranges::any_of(pair.b.memory, [](std::uint8_t byte) { return byte != 0; });
    print(name, requester + ";" + describe(pair.b, receives) + (moved ? "; written" : ""));
  }
  static void print(const std::string& name, const std::string& text) {
    std::printf("%s:%s\n", name.c_str(), text.c_str());
  }
  const Device& device() const { return device_; }

 private:
  Device device_;
};

constexpr std::array<std::pair<const char*, ibv_wr_opcode>, 3> kOneSided{
    {{"write", IBV_WR_RDMA_WRITE}, {"read", IBV_WR_RDMA_READ}, {"add", IBV_WR_ATOMIC_FETCH_AND_ADD}}};
constexpr std::uint32_t kWrongKey = 0x00777700;

void keys_and_rights(const Probe& probe) {
  constexpr std::size_t kEnd = EndOptions().size;
  for (const auto& entry : kOneSided) {
    const std::string name = entry.first;
    const ibv_wr_opcode opcode = entry.second;
    const auto plain = [&](End& a, End& /*b*/) { return a.post(opcode, a.piece(0, 8)); };
    probe.run(name + "-at-the-end", 1, 0,
              [&](End& a, End& /*b*/) { return a.post(opcode, a.piece(0, 8), kEnd - 8); });
    probe.run(name + "-past-the-end", 1, 0,
              [&](End& a, End& /*b*/) { return a.post(opcode, a.piece(0, 8), kEnd); });
    probe.run(name + "-bad-rkey", 1, 0, [&](End& a, End& b) { return a.peer.rkey = kWrongKey, plain(a, b); });
    probe.run(name + "-bad-lkey", 1, 0, [&](End& a, End& /*b*/) {
      return a.post(opcode, {a.address(0), 8, kWrongKey});
    });
    probe.run(name + "-past-the-local-end", 1, 0,
              [&](End& a, End& /*b*/) { return a.post(opcode, a.piece(kEnd, 8)); });
    probe.run(name + "-region-withholds", 1, 0, plain, {}, {.region_rights = IBV_ACCESS_LOCAL_WRITE});
    probe.run(name + "-qp-withholds", 1, 0, plain, {}, {.qp_rights = 0});
  }
  probe.run("write-across-the-end", 1, 0,
            [&](End& a, End& /*b*/) { return a.post(IBV_WR_RDMA_WRITE, a.piece(0, 9000), kEnd - 8000); });
  probe.run("read-into-read-only", 1, 0,
            [](End& a, End& /*b*/) { return a.post(IBV_WR_RDMA_READ, a.piece(0, 8)); }, {.region_rights = 0});
  probe.run("add-misaligned", 1, 0,
            [](End& a, End& /*b*/) { return a.post(IBV_WR_ATOMIC_FETCH_AND_ADD, a.piece(0, 8), 4); });
  probe.run("write-immediate-bad-rkey", 1, 1, [](End& a, End& b) {
    return a.peer.rkey = kWrongKey,
           b.post_receive(b.piece(0, 8)) | a.post(IBV_WR_RDMA_WRITE_WITH_IMM, a.piece(0, 8));
  });
}

void lengths_and_receives(const Probe& probe) {
  const auto send = [](std::uint32_t size, std::uint32_t room, std::uint32_t key = 0) {
    return [=](End& a, End& b) {
      return b.post_receive({b.address(0), room, key != 0 ? key : b.region->lkey}) |
             a.post(IBV_WR_SEND, a.piece(0, size));
    };
  };
  for (const auto& entry : {kOneSided[0], kOneSided[1]}) {
    probe.run(std::string(entry.first) + "-nothing-bad-rkey", 1, 0, [&](End& a, End& /*b*/) {
      return a.peer.rkey = kWrongKey, a.post(a.request(entry.second), {});
    });
  }
  probe.run("send-nothing", 1, 1, [](End& a, End& b) {
    return b.post_receive(b.piece(0, 8)) | a.post(a.request(IBV_WR_SEND), {});
  });
  probe.run("send-exact-fit", 1, 1, send(9000, 9000));
  probe.run("send-short-receive", 1, 1, send(100, 99));
  probe.run("send-receive-bad-lkey", 1, 1, send(8, 8, kWrongKey));
  probe.run("send-receive-read-only", 1, 1, send(8, 8), {}, {.region_rights = 0, .qp_rights = 0});
  probe.run("rnr-exceeded", 1, 0, [](End& a, End& /*b*/) { return a.post(IBV_WR_SEND, a.piece(0, 8)); },
            {.rnr_retry = 2});
  probe.run("rnr-then-receive", 1, 1, [](End& a, End& b) {
    return a.post(IBV_WR_SEND, a.piece(0, 8)), usleep(20'000), b.post_receive(b.piece(0, 8));
  });
  probe.run("psn-wrap", 3, 1,
            [&](End& a, End& b) {
              return a.post(IBV_WR_RDMA_WRITE, a.piece(0, 20000)),
                     a.post(IBV_WR_RDMA_READ, a.piece(0, 20000)), send(9000, 9000)(a, b);
            },
            {.psn = 0xfffffd});
  probe.run("too-many-pieces", 0, 0, [](End& a, End& /*b*/) {
    return a.post(a.request(IBV_WR_SEND), std::vector(200, a.piece(0, 1)));
  });
}

void states_and_order(const Probe& probe) {
  const auto write = [](End& end, std::uint64_t id, std::size_t remote = 0) {
    ibv_send_wr work = end.request(IBV_WR_RDMA_WRITE, remote);
    work.wr_id = id;
    return end.post(work, {end.piece(0, 8)});
  };
  probe.run("peer-in-error", 1, 0, [&](End& a, End& b) { return b.move_to(IBV_QPS_ERR) | write(a, 1); },
            {.timeout = 12, .retry_count = 2});
  probe.run("seven-retries", 1, 0, [&](End& a, End& b) { return b.move_to(IBV_QPS_ERR) | write(a, 1); },
            {.timeout = 12});
  probe.run("peer-reset", 2, 0,
            [&](End& a, End& b) { return b.move_to(IBV_QPS_RESET), write(a, 1), write(a, 2); },
            {.timeout = 12, .retry_count = 2});
  probe.run("flush-behind-an-error", 4, 0,
            [&](End& a, End& /*b*/) { return write(a, 1), write(a, 2, 1 << 20), write(a, 3), write(a, 4); });
  probe.run("flush-receives-in-order", 0, 3, [](End& /*a*/, End& b) {
    for (const std::uint64_t id : {1, 2, 3}) b.post_receive(b.piece(0, 8), id);
    return b.move_to(IBV_QPS_ERR);
  });
  probe.run("send-in-error", 1, 0, [&](End& a, End& /*b*/) { return a.move_to(IBV_QPS_ERR), write(a, 1); });
  probe.run("receive-in-error", 0, 1, [](End& /*a*/, End& b) {
    return b.move_to(IBV_QPS_ERR), usleep(20'000), b.post_receive(b.piece(0, 8), 1);
  });
  probe.run("send-in-init", 0, 0, [&](End& a, End& /*b*/) {
    return a.move_to(IBV_QPS_RESET), a.move_to(IBV_QPS_INIT), write(a, 1);
  });
  probe.run("reset-to-rts", 0, 0,
            [](End& a, End& /*b*/) { return a.move_to(IBV_QPS_RESET), a.move_to(IBV_QPS_RTS); });
  probe.run("rts-to-rtr", 0, 0, [](End& a, End& /*b*/) { return a.move_to(IBV_QPS_RTR); });
  probe.run("destroy-cq-in-use", 0, 0, [](End& a, End& /*b*/) { return ibv_destroy_cq(a.cq); });
  probe.run("free-pd-in-use", 0, 0, [](End& a, End& /*b*/) { return ibv_dealloc_pd(a.device.pd); });
}

void unreliable(const Probe& probe) {
  constexpr EndOptions kUc{.type = IBV_QPT_UC};
  constexpr EndOptions kUd{.type = IBV_QPT_UD};
  ibv_ah_attr path = probe.device().path_to(probe.device().gid.gid, probe.device().port.lid);
  ibv_ah* const handle = ibv_create_ah(probe.device().pd, &path);
  const auto datagram = [&](std::uint32_t size, std::uint32_t room, std::uint32_t qkey = End::kQkey) {
    return [=](End& a, End& b) {
      ibv_send_wr work = a.request(IBV_WR_SEND);
      work.wr.ud = {handle, b.qp->qp_num, qkey};
      return b.post_receive(b.piece(0, room)) | a.post(work, {a.piece(0, size)});
    };
  };
  probe.run(
      "uc-no-receive", 1, 0, [](End& a, End& /*b*/) { return a.post(IBV_WR_SEND, a.piece(0, 8)); }, kUc, kUc);
  probe.run(
      "uc-bad-rkey", 1, 0,
      [](End& a, End& /*b*/) { return a.peer.rkey = kWrongKey, a.post(IBV_WR_RDMA_WRITE, a.piece(0, 8)); },
      kUc, kUc);
  probe.run("ud-exact-fit", 1, 1, datagram(100, 140), kUd, kUd);
  probe.run("ud-wrong-qkey", 1, 0, datagram(100, 140, 7), kUd, kUd);
  probe.run("ud-short-receive", 1, 1, datagram(100, 139), kUd, kUd);
  probe.run("ud-over-the-mtu", 1, 0, datagram(5000, 6000), kUd, kUd);
}

void all() {
  const Probe probe;
  for (const auto part : {keys_and_rights, lengths_and_receives, states_and_order, unreliable}) part(probe);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  return verbatim::test::run_case(argc, argv, {{"all", verbatim::test::all}});
}
