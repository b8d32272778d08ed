// Each kind of faulty request on two whole NICs, with the CQEs and the NAK that hardware gives for it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/emu/nic/endpoint.hpp"

namespace verbatim::nic::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// The two syndromes are those of CQEs. `nak` is the AETH syndrome of the responder's NAK: 0x61 for an invalid
// request, 0x62 for a remote access error, and 0x63 for a remote operation error.
struct ExpectedError {
  int requester_syndrome;
  std::optional<std::uint32_t> nak{};  // empty if the requester finds the error itself
  int responder_syndrome = kSuccess;
};

constexpr ExpectedError kLocalProtectionError{.requester_syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR};
constexpr ExpectedError kInvalidRequestError{.requester_syndrome = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
                                             .nak = 0x61};
constexpr ExpectedError kRemoteAccessError{.requester_syndrome = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
                                           .nak = 0x62};

class TransportError : public ::testing::Test {
 protected:
  // Connects the QPs and posts the request. The WQE before it must succeed, and the WQE behind it must be
  // flushed although it is not signaled.
  void expect_error(const WorkRequest& request, const ExpectedError& expected) {
    pair_.connect();
    client_.post({.opcode = MLX5_OPCODE_NOP});
    client_.post(request);
    client_.post({.flags = kUnsignaled});
    pair_.run();
    EXPECT_THAT(client_.poll_syndromes(),
                ElementsAre(kSuccess, expected.requester_syndrome, MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
    EXPECT_EQ(client_.state(), QpState::kError);
    EXPECT_EQ(server_.state(), expected.nak ? QpState::kError : QpState::kReadyToSend);
    if (expected.nak) {
      EXPECT_EQ(pair_.from_server.back().aeth.syndrome, *expected.nak);
    }
    const std::vector<int> receive_syndromes = server_.poll_syndromes();
    EXPECT_EQ(receive_syndromes.empty() ? kSuccess : receive_syndromes[0], expected.responder_syndrome);
    EXPECT_THAT(server_.data, Each(0));
  }

  NicPair pair_;
  Endpoint& client_ = pair_.client;
  Endpoint& server_ = pair_.server;
};

TEST_F(TransportError, AWrongLkeyIsALocalProtectionError) {
  expect_error({.sges = {{.length = 8, .lkey = client_.lkey + 1}}}, kLocalProtectionError);
}

TEST_F(TransportError, AByteSwappedLkeyIsALocalProtectionError) {
  expect_error({.sges = {{.length = 8, .lkey = htobe32(client_.lkey)}}}, kLocalProtectionError);
}

TEST_F(TransportError, AnSgeBeyondItsRegionIsALocalProtectionError) {
  expect_error({.sges = {{.length = 4096}, {.offset = Endpoint::kDataBytes - 4, .length = 8}}},
               kLocalProtectionError);
}

TEST_F(TransportError, AReadIntoAReadOnlyRegionIsALocalProtectionError) {
  expect_error(
      {.opcode = MLX5_OPCODE_RDMA_READ, .sges = {{.length = 8, .lkey = client_.register_data(kLocalRead)}}},
      kLocalProtectionError);
}

TEST_F(TransportError, AnUnknownOpcodeIsALocalQpOperationError) {
  expect_error({.opcode = 0x7f}, {.requester_syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR});
}

TEST_F(TransportError, AByteCountOfZeroMeansTwoGibibytesAndIsALocalLengthError) {
  expect_error({.sges = {{.length = 0}}}, {.requester_syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR});
}

TEST_F(TransportError, AWrongRkeyIsARemoteAccessError) {
  expect_error({.sges = {{.length = 8}}, .rkey = server_.lkey + 0x100}, kRemoteAccessError);
}

TEST_F(TransportError, AWriteBeyondItsRegionIsARemoteAccessError) {
  expect_error({.sges = {{.length = 4096}}, .remote_offset = Endpoint::kDataBytes - 4095},
               kRemoteAccessError);
}

TEST_F(TransportError, AnRkeyOfAnotherPdIsARemoteAccessError) {
  ++server_.pd;
  expect_error({.sges = {{.length = 8}}, .rkey = server_.register_data(kAllAccess)}, kRemoteAccessError);
}

TEST_F(TransportError, AWriteThatTheRegionForbidsIsARemoteAccessError) {
  expect_error({.sges = {{.length = 8}}, .rkey = server_.register_data(kRemoteRead)}, kRemoteAccessError);
}

TEST_F(TransportError, AReadThatTheRegionForbidsIsARemoteAccessError) {
  expect_error(
      {.opcode = MLX5_OPCODE_RDMA_READ, .sges = {{.length = 8}}, .rkey = server_.register_data(kLocalWrite)},
      kRemoteAccessError);
}

TEST_F(TransportError, AnAtomicThatTheQpForbidsIsAnInvalidRequest) {
  server_.attributes.access = kRemoteWrite;
  expect_error(request_of(MLX5_OPCODE_ATOMIC_FA, 8), kInvalidRequestError);
}

TEST_F(TransportError, AMisalignedAtomicIsAnInvalidRequest) {
  expect_error({.opcode = MLX5_OPCODE_ATOMIC_CS, .sges = {{.length = 8}}, .remote_offset = 4},
               kInvalidRequestError);
}

TEST_F(TransportError, DifferentPathMtusMakeAnInvalidRequest) {
  server_.attributes.mtu = 4096;
  expect_error(request_of(MLX5_OPCODE_RDMA_WRITE, 2000), kInvalidRequestError);
}

TEST_F(TransportError, ATooShortReceiveIsALengthErrorAndAnInvalidRequest) {
  server_.post_receive({.length = 7});
  ExpectedError expected = kInvalidRequestError;
  expected.responder_syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
  expect_error(request_of(MLX5_OPCODE_SEND, 8), expected);
}

TEST_F(TransportError, AReceiveWithAWrongLkeyIsAProtectionErrorAndARemoteOperationError) {
  server_.post_receive({.length = 8, .lkey = 1});
  expect_error(request_of(MLX5_OPCODE_SEND, 8), {.requester_syndrome = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
                                                 .nak = 0x63,
                                                 .responder_syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR});
}

}  // namespace
}  // namespace verbatim::nic::test
