// One side of an interoperability test between the emulated NIC and Linux's soft-RoCE. The two sides, named
// "first" and "second", synchronize through files in the working folder. Each takes one turn as the requester
// of sends, writes, reads and atomics, and both check every byte.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/programs/verbs/endpoint.hpp"

namespace verbatim::test {
namespace {

constexpr std::array<std::uint32_t, 6> kMessageSizes{1, 7, 1024, 1025, 10'001, 60'000};

// The buffer is divided into areas. The first is the source of all messages, and the second receives reads.
// Each message size then has one area that receives its send, and one that receives its write.
constexpr std::uint32_t kAreaBytes = 1 << 16;
constexpr std::size_t kSourceArea = 0;
constexpr std::size_t kReadArea = kAreaBytes;
constexpr std::size_t receive_area(std::size_t size_index) { return (2 + 2 * size_index) * kAreaBytes; }
constexpr std::size_t write_area(std::size_t size_index) { return receive_area(size_index) + kAreaBytes; }
constexpr std::size_t kBufferBytes = receive_area(kMessageSizes.size());
// The first message is one byte long, so its area has room for these two words.
constexpr std::size_t kAtomicWord = receive_area(0) + 8;
constexpr std::size_t kFinalWriteWord = receive_area(0) + 16;

// Writes `value` to one file, waits for the other side's file, and returns the value in that.
template <class T>
T exchange_files(const std::string& own_file, const std::string& peer_file, T value) {
  std::ofstream(own_file + ".part", std::ios::binary)
      .write(reinterpret_cast<const char*>(&value), sizeof value);
  std::filesystem::rename(own_file + ".part", own_file);
  while (!std::ifstream(peer_file, std::ios::binary).read(reinterpret_cast<char*>(&value), sizeof value))
    usleep(20'000);
  return value;
}

std::uint8_t pattern_byte(std::uint32_t size, std::size_t index) {
  return static_cast<std::uint8_t>(index * 7 + index / 251 + size);
}

bool has_pattern(const Endpoint& endpoint, std::size_t offset, std::uint32_t size) {
  for (std::size_t index = 0; index < size; ++index) {
    if (endpoint.memory[offset + index] != pattern_byte(size, index)) return false;
  }
  return true;
}

ibv_wc wait_for_success(const Endpoint& endpoint) {
  const std::optional<ibv_wc> completion = endpoint.poll_for(std::chrono::seconds(60));
  CHECK(completion && completion->status == IBV_WC_SUCCESS);
  return completion.value_or(ibv_wc{});
}

void act_as_requester(Endpoint& endpoint) {
  const auto run = [&](ibv_wr_opcode opcode, std::size_t local_offset, std::uint32_t size,
                       std::size_t remote_offset) {
    CHECK(endpoint.post(opcode, endpoint.sge(local_offset, size), remote_offset) == 0);
    wait_for_success(endpoint);
  };
  for (std::size_t size_index = 0; size_index < kMessageSizes.size(); ++size_index) {
    const std::uint32_t size = kMessageSizes[size_index];
    current_step = "size " + std::to_string(size);
    for (std::size_t index = 0; index < size; ++index)
      endpoint.memory[kSourceArea + index] = pattern_byte(size, index);
    run(IBV_WR_SEND_WITH_IMM, kSourceArea, size, /*remote_offset=*/0);
    run(IBV_WR_RDMA_WRITE, kSourceArea, size, write_area(size_index));
    run(IBV_WR_RDMA_READ, kReadArea, size, write_area(size_index));
    CHECK(has_pattern(endpoint, kReadArea, size));
  }
  // The second atomic is a compare-and-swap, and all the others are additions.
  std::uint64_t expected = 0;
  for (int round = 0; round < 20; ++round) {
    const bool is_swap = round == 1;
    std::uint64_t fetched = 0;
    run(is_swap ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD, kSourceArea, sizeof fetched,
        kAtomicWord);
    std::memcpy(&fetched, &endpoint.memory[kSourceArea], sizeof fetched);
    CHECK(fetched == expected);
    expected = is_swap ? kAtomicSwap : expected + kAtomicCompareAdd;
  }
  run(IBV_WR_RDMA_WRITE_WITH_IMM, kSourceArea, 8, kFinalWriteWord);
}

void act_as_responder(const Endpoint& endpoint) {
  for (const std::uint32_t size : kMessageSizes) {
    const ibv_wc received = wait_for_success(endpoint);
    CHECK(received.opcode == IBV_WC_RECV && received.byte_len == size && received.imm_data == kImmediateData);
  }
  CHECK(wait_for_success(endpoint).opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  for (std::size_t size_index = 0; size_index < kMessageSizes.size(); ++size_index) {
    CHECK(has_pattern(endpoint, receive_area(size_index), kMessageSizes[size_index]));
    CHECK(has_pattern(endpoint, write_area(size_index), kMessageSizes[size_index]));
  }
}

void run_side(const std::string& own_name, const std::string& peer_name) {
  const auto barrier = [&](const std::string& step) {
    exchange_files(own_name + "." + step, peer_name + "." + step, 0);
  };
  const Device device;
  // The PSNs wrap around. The timeout is long, at 4.096 us * 2^17 or 0.5 s, because soft-RoCE runs in a QEMU
  // virtual machine, which can stall if it has no hardware virtualization.
  Endpoint endpoint(device, {.buffer_bytes = kBufferBytes, .psn = 0xffffc0, .timeout = 17});
  ConnectionInfo peer = exchange_files(own_name + ".info", peer_name + ".info", endpoint.connection_info());
  peer.mtu = std::min(peer.mtu, device.port.active_mtu);
  endpoint.connect(peer);
  for (std::size_t size_index = 0; size_index < kMessageSizes.size(); ++size_index)
    CHECK(endpoint.post_receive(endpoint.sge(receive_area(size_index), kAreaBytes)) == 0);
  // The final write with immediate consumes one more receive, but does not use its buffer.
  CHECK(endpoint.post_receive(endpoint.sge(receive_area(0), kAreaBytes)) == 0);
  for (const std::string requester_name : {"first", "second"}) {
    barrier(requester_name);
    if (requester_name == own_name) {
      act_as_requester(endpoint);
    } else {
      act_as_responder(endpoint);
    }
  }
  barrier("done");
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using verbatim::test::run_side;
  return verbatim::test::run_case(
      argc, argv,
      {{"first", [] { run_side("first", "second"); }}, {"second", [] { run_side("second", "first"); }}});
}
