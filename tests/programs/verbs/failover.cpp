// Transfers data between two hosts and reconnects after an error, as a test of failover would. The "careless"
// case has two bugs that occur in practice: each end uses its own port's MTU, and each keeps the GID index
// that it found at the start. The "careful" case has neither.
#include <algorithm>
#include <numeric>

#include "tests/programs/forked_peer.hpp"
#include "tests/programs/verbs/endpoint.hpp"

namespace verbatim::test {
namespace {

constexpr std::uint32_t kChunkBytes = 1 << 16;
constexpr std::size_t kChunkCount = 64;
constexpr int kMaxAttempts = 2;

enum class Version : std::uint8_t { kCareless, kCareful };

// Writes chunks until all are written or one fails. Returns the index of the first chunk that was not
// written.
std::size_t write_chunks(const Endpoint& endpoint, std::size_t first_chunk) {
  for (std::size_t chunk = first_chunk; chunk < kChunkCount; ++chunk) {
    const std::size_t offset = chunk * kChunkBytes;
    if (endpoint.post(IBV_WR_RDMA_WRITE, endpoint.sge(offset, kChunkBytes), offset) != 0) return chunk;
    if (endpoint.poll().status != IBV_WC_SUCCESS) return chunk;
  }
  return kChunkCount;
}

void transfer(Version version) {
  const ForkedPeer twin;  // Forks. Both processes run the rest, and twin.exchange() alone is a barrier.
  const bool is_sender = !twin.is_child();
  Device device;
  Endpoint endpoint(device, {.buffer_bytes = kChunkCount * kChunkBytes});
  if (is_sender) std::iota(endpoint.memory.begin(), endpoint.memory.end(), 1);
  std::size_t chunks_sent = 0;
  for (int attempt = 0; attempt < kMaxAttempts && chunks_sent < kChunkCount; ++attempt) {
    if (version == Version::kCareful) device.find_gid();
    ConnectionInfo peer = twin.exchange(endpoint.connection_info());
    peer.mtu =
        version == Version::kCareful ? std::min(peer.mtu, device.port.active_mtu) : device.port.active_mtu;
    endpoint.connect(peer);
    twin.exchange();
    if (is_sender) chunks_sent = write_chunks(endpoint, chunks_sent);
    chunks_sent = std::max(chunks_sent, twin.exchange(chunks_sent));
  }
  CHECK(chunks_sent == kChunkCount);
  for (std::size_t index = 0; index < endpoint.memory.size(); ++index)
    CHECK(endpoint.memory[index] == static_cast<std::uint8_t>(index + 1));
  twin.join();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(
      argc, argv,
      {{"careless", [] { transfer(Version::kCareless); }}, {"careful", [] { transfer(Version::kCareful); }}});
}
