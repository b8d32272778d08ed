// Prints how a device behaves in edge cases of the verbs API, one line for each case. It asserts nothing. A
// test runs it on the emulated NIC and on Linux's soft-RoCE, and compares the lines. A line looks like
//
//   write-bad-rkey: rem_access in err; none in err
//
// which gives the completions and the final QP state, first of the requester and then of the responder. It
// ends with "; written" if the responder's memory has changed. If a call fails, the line has only the errno.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "tests/programs/verbs/endpoint.hpp"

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

// Waits for the expected number of completions, and briefly for any more. Returns their statuses, their work
// request ids if those are not 0, and the QP's state.
std::string describe_outcome(const Endpoint& endpoint, int expected_completions) {
  constexpr std::array<const char*, 7> kStateNames{"reset", "init", "rtr", "rts", "sqd", "sqe", "err"};
  std::string text;
  for (int count = 0;; ++count) {
    const std::optional<ibv_wc> completion = endpoint.poll_for(count < expected_completions ? 3s : 30ms);
    if (!completion) break;
    text += " " + name_of(completion->status);
    if (completion->wr_id != 0) text += "#" + std::to_string(completion->wr_id);
  }
  return (text.empty() ? " none" : text) + " in " + kStateNames.at(endpoint.state());
}

struct Case {
  std::string name;
  // How many completions to wait for at each end.
  int requester_cqes = 1;
  int responder_cqes = 0;
  EndpointOptions requester{};
  EndpointOptions responder{};
};

// The requester and the responder of one case, connected to each other on one device.
struct Connection {
  Connection(const Device& device, const Case& test_case)
      : requester(device, test_case.requester), responder(device, test_case.responder) {
    requester.connect(responder.connection_info());
    responder.connect(requester.connection_info());
    std::iota(requester.memory.begin(), requester.memory.end(), 1);
  }

  // These post at the requester, and return 0 or an errno.
  int post(ibv_wr_opcode opcode, std::uint32_t length = 8, std::size_t remote_offset = 0) const {
    return requester.post(opcode, requester.sge(0, length), remote_offset);
  }
  int post_empty(ibv_wr_opcode opcode) const { return requester.post(requester.make_request(opcode), {}); }
  int post_write_with_id(std::uint64_t wr_id, std::size_t remote_offset = 0) const {
    ibv_send_wr work = requester.make_request(IBV_WR_RDMA_WRITE, remote_offset);
    work.wr_id = wr_id;
    return requester.post(work, {requester.sge(0, 8)});
  }
  // This posts at the responder.
  int post_receive(std::uint32_t length = 8, std::uint64_t wr_id = 0) const {
    return responder.post_receive(responder.sge(0, length), wr_id);
  }

  Endpoint requester;
  Endpoint responder;
};

// Does the work of a case, and returns 0 or the errno of the call under test.
using Action = std::function<int(Connection&)>;

void run(const Device& device, const Case& test_case, const Action& action) {
  Connection connection(device, test_case);
  std::string text;
  if (const int error = action(connection); error != 0) {
    text = std::string(" ") + strerrorname_np(error);
  } else {
    text = describe_outcome(connection.requester, test_case.requester_cqes) + ";";
    const bool was_written =
        std::ranges::any_of(connection.responder.memory, [](std::uint8_t byte) { return byte != 0; });
    text += describe_outcome(connection.responder, test_case.responder_cqes);
    if (was_written) text += "; written";
  }
  std::printf("%s:%s\n", test_case.name.c_str(), text.c_str());
}

constexpr std::uint32_t kWrongKey = 0x00777700;
constexpr std::size_t kBufferEnd = EndpointOptions().buffer_bytes;

// In the names of these cases, a region or QP "withholds" the access right that the operation needs.
void run_one_sided_access_cases(const Device& device, const std::string& name, ibv_wr_opcode opcode) {
  const auto post = [&](Connection& qps) { return qps.post(opcode); };
  run(device, {name + "-at-the-end"}, [&](Connection& qps) { return qps.post(opcode, 8, kBufferEnd - 8); });
  run(device, {name + "-past-the-end"}, [&](Connection& qps) { return qps.post(opcode, 8, kBufferEnd); });
  run(device, {name + "-bad-rkey"}, [&](Connection& qps) {
    qps.requester.peer.rkey = kWrongKey;
    return qps.post(opcode);
  });
  run(device, {name + "-bad-lkey"}, [&](Connection& qps) {
    return qps.requester.post(opcode, {.addr = qps.requester.address(0), .length = 8, .lkey = kWrongKey});
  });
  run(device, {name + "-past-the-local-end"},
      [&](Connection& qps) { return qps.requester.post(opcode, qps.requester.sge(kBufferEnd, 8)); });
  run(device, {.name = name + "-region-withholds", .responder = {.region_access = IBV_ACCESS_LOCAL_WRITE}},
      post);
  run(device, {.name = name + "-qp-withholds", .responder = {.qp_access = 0}}, post);
}

void run_access_cases(const Device& device) {
  run_one_sided_access_cases(device, "write", IBV_WR_RDMA_WRITE);
  run_one_sided_access_cases(device, "read", IBV_WR_RDMA_READ);
  run_one_sided_access_cases(device, "add", IBV_WR_ATOMIC_FETCH_AND_ADD);
  run(device, {"write-across-the-end"},
      [](Connection& qps) { return qps.post(IBV_WR_RDMA_WRITE, 9000, kBufferEnd - 8000); });
  run(device, {.name = "read-into-read-only", .requester = {.region_access = 0}},
      [](Connection& qps) { return qps.post(IBV_WR_RDMA_READ); });
  run(device, {"add-misaligned"},
      [](Connection& qps) { return qps.post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, /*remote_offset=*/4); });
  run(device, {.name = "write-immediate-bad-rkey", .responder_cqes = 1}, [](Connection& qps) {
    qps.requester.peer.rkey = kWrongKey;
    if (const int error = qps.post_receive()) return error;
    return qps.post(IBV_WR_RDMA_WRITE_WITH_IMM);
  });
}

Action send_into_receive(std::uint32_t send_bytes, std::uint32_t receive_bytes) {
  return [=](Connection& qps) {
    if (const int error = qps.post_receive(receive_bytes)) return error;
    return qps.post(IBV_WR_SEND, send_bytes);
  };
}

void run_length_and_receive_cases(const Device& device) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    const std::string name = opcode == IBV_WR_RDMA_WRITE ? "write" : "read";
    run(device, {name + "-nothing-bad-rkey"}, [&](Connection& qps) {
      qps.requester.peer.rkey = kWrongKey;
      return qps.post_empty(opcode);
    });
  }
  run(device, {.name = "send-nothing", .responder_cqes = 1}, [](Connection& qps) {
    if (const int error = qps.post_receive()) return error;
    return qps.post_empty(IBV_WR_SEND);
  });
  run(device, {.name = "send-exact-fit", .responder_cqes = 1}, send_into_receive(9000, 9000));
  run(device, {.name = "send-short-receive", .responder_cqes = 1}, send_into_receive(100, 99));
  run(device, {.name = "send-receive-bad-lkey", .responder_cqes = 1}, [](Connection& qps) {
    const ibv_sge buffer{.addr = qps.responder.address(0), .length = 8, .lkey = kWrongKey};
    if (const int error = qps.responder.post_receive(buffer)) return error;
    return qps.post(IBV_WR_SEND);
  });
  run(device,
      {.name = "send-receive-read-only",
       .responder_cqes = 1,
       .responder = {.region_access = 0, .qp_access = 0}},
      send_into_receive(8, 8));
  run(device, {.name = "rnr-exceeded", .requester = {.rnr_retry = 2}},
      [](Connection& qps) { return qps.post(IBV_WR_SEND); });
  run(device, {.name = "rnr-then-receive", .responder_cqes = 1}, [](Connection& qps) {
    qps.post(IBV_WR_SEND);
    usleep(20'000);
    return qps.post_receive();
  });
  run(device, {.name = "psn-wrap", .requester_cqes = 3, .responder_cqes = 1, .requester = {.psn = 0xfffffd}},
      [](Connection& qps) {
        qps.post(IBV_WR_RDMA_WRITE, 20000);
        qps.post(IBV_WR_RDMA_READ, 20000);
        return send_into_receive(9000, 9000)(qps);
      });
  run(device, {.name = "too-many-pieces", .requester_cqes = 0}, [](Connection& qps) {
    return qps.requester.post(qps.requester.make_request(IBV_WR_SEND),
                              std::vector(200, qps.requester.sge(0, 1)));
  });
}

void run_error_and_flush_cases(const Device& device) {
  // A timeout of 12 means 4.096 us * 2^12, or 17 ms.
  constexpr EndpointOptions kGivesUpQuickly{.timeout = 12, .retry_count = 2};
  const auto write_to_failed_peer = [](Connection& qps) {
    if (const int error = qps.responder.move_to(IBV_QPS_ERR)) return error;
    return qps.post_write_with_id(1);
  };
  run(device, {.name = "peer-in-error", .requester = kGivesUpQuickly}, write_to_failed_peer);
  run(device, {.name = "seven-retries", .requester = {.timeout = 12}}, write_to_failed_peer);
  run(device, {.name = "peer-reset", .requester_cqes = 2, .requester = kGivesUpQuickly}, [](Connection& qps) {
    qps.responder.move_to(IBV_QPS_RESET);
    qps.post_write_with_id(1);
    return qps.post_write_with_id(2);
  });
  run(device, {.name = "flush-behind-an-error", .requester_cqes = 4}, [](Connection& qps) {
    constexpr std::size_t kFarOutOfBounds = 1 << 20;
    qps.post_write_with_id(1);
    qps.post_write_with_id(2, kFarOutOfBounds);
    qps.post_write_with_id(3);
    return qps.post_write_with_id(4);
  });
  run(device, {.name = "flush-receives-in-order", .requester_cqes = 0, .responder_cqes = 3},
      [](Connection& qps) {
        for (const std::uint64_t wr_id : {1, 2, 3}) qps.post_receive(8, wr_id);
        return qps.responder.move_to(IBV_QPS_ERR);
      });
  run(device, {"send-in-error"}, [](Connection& qps) {
    qps.requester.move_to(IBV_QPS_ERR);
    return qps.post_write_with_id(1);
  });
  run(device, {.name = "receive-in-error", .requester_cqes = 0, .responder_cqes = 1}, [](Connection& qps) {
    qps.responder.move_to(IBV_QPS_ERR);
    usleep(20'000);
    return qps.post_receive(8, /*wr_id=*/1);
  });
}

void run_invalid_call_cases(const Device& device) {
  run(device, {.name = "send-in-init", .requester_cqes = 0}, [](Connection& qps) {
    qps.requester.move_to(IBV_QPS_RESET);
    qps.requester.move_to(IBV_QPS_INIT);
    return qps.post_write_with_id(1);
  });
  run(device, {.name = "reset-to-rts", .requester_cqes = 0}, [](Connection& qps) {
    qps.requester.move_to(IBV_QPS_RESET);
    return qps.requester.move_to(IBV_QPS_RTS);
  });
  run(device, {.name = "rts-to-rtr", .requester_cqes = 0},
      [](Connection& qps) { return qps.requester.move_to(IBV_QPS_RTR); });
  run(device, {.name = "destroy-cq-in-use", .requester_cqes = 0},
      [](Connection& qps) { return ibv_destroy_cq(qps.requester.cq); });
  run(device, {.name = "free-pd-in-use", .requester_cqes = 0},
      [&](Connection& /*qps*/) { return ibv_dealloc_pd(device.pd); });
}

void run_unreliable_cases(const Device& device) {
  constexpr EndpointOptions kUc{.type = IBV_QPT_UC};
  run(device, {.name = "uc-no-receive", .requester = kUc, .responder = kUc},
      [](Connection& qps) { return qps.post(IBV_WR_SEND); });
  run(device, {.name = "uc-bad-rkey", .requester = kUc, .responder = kUc}, [](Connection& qps) {
    qps.requester.peer.rkey = kWrongKey;
    return qps.post(IBV_WR_RDMA_WRITE);
  });

  constexpr EndpointOptions kUd{.type = IBV_QPT_UD};
  ibv_ah_attr path = device.path_to(device.gid.gid, device.port.lid);
  ibv_ah* const address_handle = ibv_create_ah(device.pd, &path);
  const auto datagram = [&](std::uint32_t send_bytes, std::uint32_t receive_bytes,
                            std::uint32_t qkey = kQkey) {
    return [=](Connection& qps) {
      ibv_send_wr work = qps.requester.make_request(IBV_WR_SEND);
      work.wr.ud = {address_handle, qps.responder.qp->qp_num, qkey};
      if (const int error = qps.post_receive(receive_bytes)) return error;
      return qps.requester.post(work, {qps.requester.sge(0, send_bytes)});
    };
  };
  run(device, {.name = "ud-exact-fit", .responder_cqes = 1, .requester = kUd, .responder = kUd},
      datagram(100, kGrhBytes + 100));
  run(device, {.name = "ud-wrong-qkey", .requester = kUd, .responder = kUd},
      datagram(100, kGrhBytes + 100, /*qkey=*/7));
  run(device, {.name = "ud-short-receive", .responder_cqes = 1, .requester = kUd, .responder = kUd},
      datagram(100, kGrhBytes + 99));
  run(device, {.name = "ud-over-the-mtu", .requester = kUd, .responder = kUd}, datagram(5000, 6000));
}

void all() {
  const Device device;
  run_access_cases(device);
  run_length_and_receive_cases(device);
  run_error_and_flush_cases(device);
  run_invalid_call_cases(device);
  run_unreliable_cases(device);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  return verbatim::test::run_case(argc, argv, {{"all", verbatim::test::all}});
}
