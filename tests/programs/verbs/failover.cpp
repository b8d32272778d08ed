// A transfer that connects again after an error, as a maintainer's test of failover would. The careless
// version has two bugs from the field: each end sets its own port's MTU, and it keeps the GID index that it
// found at its start.
#include <algorithm>
#include <numeric>

#include "tests/programs/twin.hpp"
#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

constexpr std::uint32_t kChunk = 1 << 16;
constexpr std::size_t kChunks = 64;
constexpr int kAttempts = 2;

void transfer(bool careful) {
  const Twin twin;
  Device device;
  End end(device, {.size = kChunks * kChunk});
  if (!twin.is_child()) std::iota(end.memory.begin(), end.memory.end(), 1);
  std::size_t sent = 0;
  for (int attempt = 0; attempt < kAttempts && sent < kChunks; ++attempt) {
    if (careful) device.find_gid();
    Card peer = twin.exchange(end.card());
    peer.mtu = careful ? std::min(peer.mtu, device.port.active_mtu) : device.port.active_mtu;
    end.connect(peer);
    twin.exchange();
    while (!twin.is_child() && sent < kChunks &&
           end.post(IBV_WR_RDMA_WRITE, end.piece(sent * kChunk, kChunk), sent * kChunk) == 0 &&
           end.poll().status == IBV_WC_SUCCESS)
      ++sent;
    sent = std::max(sent, twin.exchange(sent));
  }
  CHECK(sent == kChunks);
  for (std::size_t at = 0; at < end.memory.size(); ++at)
    CHECK(end.memory[at] == static_cast<std::uint8_t>(at + 1));
  twin.join();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using verbatim::test::transfer;
  return verbatim::test::run_case(
      argc, argv, {{"careless", [] { transfer(false); }}, {"careful", [] { transfer(true); }}});
}
