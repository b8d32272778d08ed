// One side of an exchange between two machines, which meet through files in the working folder. Each in turn
// sends, writes, reads and does atomics, and both check every byte.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

constexpr std::uint32_t kHalf = 1 << 16;
constexpr std::array<std::uint32_t, 6> kSizes{1, 7, 1024, 1025, 10'001, 60'000};

template <class T>
T meet(const std::string& own, const std::string& other, T value) {
  std::ofstream(own + ".part", std::ios::binary).write(reinterpret_cast<const char*>(&value), sizeof value);
  std::filesystem::rename(own + ".part", own);
  while (!std::ifstream(other, std::ios::binary).read(reinterpret_cast<char*>(&value), sizeof value))
    usleep(20'000);
  return value;
}

std::uint8_t pattern(std::uint32_t size, std::size_t at) {
  return static_cast<std::uint8_t>(at * 7 + at / 251 + size);
}

bool holds_pattern(const End& end, std::size_t offset, std::uint32_t size) {
  for (std::size_t at = 0; at < size; ++at) {
    if (end.memory[offset + at] != pattern(size, at)) return false;
  }
  return true;
}

ibv_wc await(const End& end) {
  const std::optional<ibv_wc> completion = end.poll_for(std::chrono::seconds(60));
  CHECK(completion && completion->status == IBV_WC_SUCCESS);
  return completion.value_or(ibv_wc{});
}

void request(End& end) {
  const auto run = [&](ibv_wr_opcode opcode, std::size_t local, std::uint32_t size, std::size_t remote) {
    CHECK(end.post(opcode, end.piece(local, size), remote) == 0);
    await(end);
  };
  for (std::size_t slot = 0; const std::uint32_t size : kSizes) {
    current_step = "size " + std::to_string(size);
    for (std::size_t at = 0; at < size; ++at) end.memory[at] = pattern(size, at);
    const std::size_t remote = (2 + 2 * slot++) * kHalf;
    run(IBV_WR_SEND_WITH_IMM, 0, size, 0);
    run(IBV_WR_RDMA_WRITE, 0, size, remote + kHalf);
    run(IBV_WR_RDMA_READ, kHalf, size, remote + kHalf);
    CHECK(holds_pattern(end, kHalf, size));
  }
  // The word is behind the first size's byte. It goes from 0 to 5, to 77, and then up by 5 each time.
  std::uint64_t word = 0;
  for (std::uint64_t turn = 0; turn < 20; ++turn) {
    run(turn == 1 ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, 2 * kHalf + 8);
    std::memcpy(&word, end.memory.data(), sizeof word);
    CHECK(word == (turn < 2 ? 5 * turn : 77 + 5 * (turn - 2)));
  }
  run(IBV_WR_RDMA_WRITE_WITH_IMM, 0, 8, 2 * kHalf + 16);
}

void respond(const End& end) {
  for (const std::uint32_t size : kSizes) {
    const ibv_wc received = await(end);
    CHECK(received.opcode == IBV_WC_RECV && received.byte_len == size && received.imm_data == 0x01020304);
  }
  CHECK(await(end).opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  for (std::size_t slot = 0; const std::uint32_t size : kSizes) {
    const std::size_t offset = (2 + 2 * slot++) * kHalf;
    CHECK(holds_pattern(end, offset, size) && holds_pattern(end, offset + kHalf, size));
  }
}

void exchange(const std::string& own, const std::string& other) {
  const Device device;
  // A guest without hardware virtualization can stall for long. The PSNs wrap.
  End end(device, {.size = (2 + 2 * kSizes.size()) * kHalf, .psn = 0xffffc0, .timeout = 17});
  Card peer = meet(own + ".card", other + ".card", end.card());
  peer.mtu = std::min(peer.mtu, device.port.active_mtu);
  end.connect(peer);
  for (std::size_t slot = 0; slot <= kSizes.size(); ++slot)
    CHECK(end.post_receive(end.piece((2 + 2 * (slot % kSizes.size())) * kHalf, kHalf)) == 0);
  for (const std::string turn : {".first", ".second"}) {
    meet(own + turn, other + turn, 0);
    "." + own == turn ? request(end) : respond(end);
  }
  meet(own + ".done", other + ".done", 0);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using verbatim::test::exchange;
  return verbatim::test::run_case(
      argc, argv,
      {{"first", [] { exchange("first", "second"); }}, {"second", [] { exchange("second", "first"); }}});
}
