// Measures the latencies that Debian's perftest cannot: of writes with immediate data, and of GPU memory.
//
//   latency immediate|read host|gpu BYTES
//
// It prints microseconds: a round trip for a read, and half a round trip for a write. The program starts a
// second copy of itself on another emulated host, as the other end.
#include <cuda_runtime_api.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "tests/programs/verbs/endpoint.hpp"

using namespace verbatim::test;

namespace {

constexpr int kWarmUpRounds = 10;
constexpr int kTimedRounds = 10;
constexpr int kRounds = kWarmUpRounds + kTimedRounds;
constexpr std::uint32_t kMaxInlineBytes = 220;  // This is perftest's default.

struct Settings {
  bool is_read;
  bool is_on_gpu;
  std::uint32_t bytes;
};

// Sends `value` to the other process, and returns that process's value.
template <class T>
T exchange(int peer_socket, T value) {
  CHECK(write(peer_socket, &value, sizeof value) == sizeof value);
  CHECK(read(peer_socket, &value, sizeof value) == sizeof value);
  return value;
}

void barrier(int peer_socket) { exchange(peer_socket, 0); }

// The client starts each round and keeps the time. The server answers each write with a write.
void measure(const Settings& settings, int peer_socket, bool is_client) {
  const Device device;
  Endpoint end(device, {.inline_bytes = kMaxInlineBytes});
  ConnectionInfo address = end.connection_info();
  ibv_sge segment = end.sge(0, settings.bytes);
  if (settings.is_on_gpu) {
    void* memory = nullptr;
    CHECK(cudaMalloc(&memory, settings.bytes) == cudaSuccess);
    const ibv_mr* region = ibv_reg_mr(device.pd, memory, settings.bytes, kAllAccess);
    CHECK(region != nullptr);
    segment.addr = reinterpret_cast<std::uintptr_t>(memory);
    segment.lkey = region->lkey;
    address.address = segment.addr;
    address.rkey = region->lkey;  // On mlx5 a region's lkey is also its rkey.
  }
  end.connect(exchange(peer_socket, address));
  for (int round = 0; round < kRounds; ++round) CHECK(end.post_receive(segment) == 0);
  ibv_send_wr request = end.make_request(settings.is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE_WITH_IMM);
  if (!settings.is_read && !settings.is_on_gpu && settings.bytes <= kMaxInlineBytes)
    request.send_flags = IBV_SEND_INLINE;
  // Waits for a read's response or the peer's write, and skips the completions of this side's own writes.
  const auto wait_for_peer = [&] {
    while (end.poll_success().opcode == IBV_WC_RDMA_WRITE) {
    }
  };

  barrier(peer_socket);
  std::chrono::steady_clock::time_point start;
  const int rounds =
      is_client || !settings.is_read ? kRounds : 0;  // The server's CPU takes no part in a read.
  for (int round = 0; round < rounds; ++round) {
    if (round == kWarmUpRounds) start = std::chrono::steady_clock::now();
    if (!is_client) wait_for_peer();
    CHECK(end.post(request, {segment}) == 0);
    if (is_client) wait_for_peer();
  }
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
  const double round_trip_us = elapsed.count() / kTimedRounds;
  if (is_client) std::printf("%.3f\n", settings.is_read ? round_trip_us : round_trip_us / 2);
  barrier(peer_socket);
}

}  // namespace

int main(int argc, char** argv) {
  std::array<int, 2> sockets{};
  CHECK(argc == 4 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) == 0);
  // The server finds its end of the client's socket in this variable.
  const char* const inherited_socket = std::getenv("PEER");
  const bool is_client = inherited_socket == nullptr;
  if (is_client && fork() == 0) {
    setenv("PEER", std::to_string(sockets[1]).c_str(), /*replace=*/1);
    setenv("VERBATIM_HOST", "1", /*replace=*/1);
    CHECK(execv(argv[0], argv) == 0);
  }
  const Settings settings{.is_read = std::string(argv[1]) == "read",
                          .is_on_gpu = std::string(argv[2]) == "gpu",
                          .bytes = static_cast<std::uint32_t>(std::stoul(argv[3]))};
  measure(settings, is_client ? sockets[0] : std::stoi(inherited_socket), is_client);
  int status = 0;
  wait(&status);
  return status == 0 ? 0 : 1;
}
