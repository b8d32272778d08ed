// The latency tests that Debian's perftest lacks: writes with immediate data, and GPU memory.
// Usage: latency immediate|read host|gpu BYTES. Prints microseconds, which for a write are half a round trip.
#include <cuda_runtime_api.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "tests/programs/verbs/verbs_end.hpp"

using namespace verbatim::test;

namespace {

constexpr int kRounds = 20;
constexpr std::uint32_t kInline = 220;  // as in perftest

template <class T>
T exchange(int peer, T mine) {
  CHECK(write(peer, &mine, sizeof mine) == sizeof mine && read(peer, &mine, sizeof mine) == sizeof mine);
  return mine;
}

void measure(bool reads, bool on_gpu, std::uint32_t bytes, int peer, bool leads) {
  const Device device;
  End end(device, {.inline_bytes = kInline});
  Card card = end.card();
  ibv_sge piece = end.piece(0, bytes);
  if (on_gpu) {
    void* memory = nullptr;
    CHECK(cudaMalloc(&memory, bytes) == cudaSuccess);
    const ibv_mr* region = ibv_reg_mr(device.pd, memory, bytes, kAllRights);
    CHECK(region != nullptr);
    card.address = piece.addr = reinterpret_cast<std::uintptr_t>(memory);
    card.rkey = piece.lkey = region->lkey;
  }
  end.connect(exchange(peer, card));
  for (int round = 0; round < kRounds; ++round) CHECK(end.post_receive(piece) == 0);
  ibv_send_wr work = end.request(reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE_WITH_IMM);
  if (!reads && !on_gpu && bytes <= kInline) work.send_flags = IBV_SEND_INLINE;
  const auto await = [&] {
    while (end.succeed().opcode == IBV_WC_RDMA_WRITE) {
    }
  };
  exchange(peer, 0);
  std::chrono::steady_clock::time_point began;
  for (int round = 0; round < kRounds && (leads || !reads); ++round) {
    if (round == kRounds / 2) began = std::chrono::steady_clock::now();
    if (!leads) await();
    CHECK(end.post(work, {piece}) == 0);
    if (leads) await();
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - began;
  if (leads) std::printf("%.3f\n", time.count() * (reads ? 2 : 1) / kRounds);
  exchange(peer, 0);
}

}  // namespace

int main(int argc, char** argv) {
  std::array<int, 2> ends{};
  CHECK(argc == 4 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const bool follows = std::getenv("PEER") != nullptr;
  if (!follows && fork() == 0) {
    setenv("PEER", std::to_string(ends[1]).c_str(), 1);
    setenv("VERBATIM_HOST", "1", 1);
    CHECK(execv(argv[0], argv) == 0);
  }
  measure(std::string(argv[1]) == "read", std::string(argv[2]) == "gpu", std::stoul(argv[3]),
          follows ? std::stoi(std::getenv("PEER")) : ends[0], !follows);
  int status = 0;
  wait(&status);
  return status == 0 ? 0 : 1;
}
