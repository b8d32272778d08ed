// What the cases share: ranks that are all connected, and a send queue driven by hand.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// The registered memory of each rank.
struct Memory {
  u64 signal;
  u64 credit;
  u64 flags[6];    // NOLINT(modernize-avoid-c-arrays)
  u64 data[8192];  // NOLINT(modernize-avoid-c-arrays)
};
inline constexpr std::size_t kCredit = offsetof(Memory, credit);
inline constexpr std::size_t kFlags = offsetof(Memory, flags);
inline constexpr std::size_t kData = offsetof(Memory, data);

// A kernel's view of one peer.
struct Link {
  gdaki::QueuePair* qp;
  gdaki::QueuePair* other_qp;
  Memory* mine;
  gdaki::LocalAddress here;
  gdaki::RemoteAddress there;
  bool fixed;
};

struct Rank {
  void open(const gdaki::QueueOptions& options = {}) {
    for (u32 count = 0; count < 2 * world.size(); ++count)
      queues.emplace_back(nic, gdaki::Location::kGpu, options);
    remotes = world.all_gather(memory.remote());
  }
  // `alter` may change what a peer has said of itself.
  template <class Alter = void (*)(gdaki::Endpoint&)>
  void connect(
      const gdaki::ConnectOptions& options = {}, Alter alter = [](gdaki::Endpoint& /*peer*/) {}) {
    if (queues.empty()) open();
    for (u32 at = 0; at < queues.size(); ++at) {
      const std::vector<gdaki::Endpoint> all = world.all_gather(queues[at].endpoint());
      for (u32 peer = 0; at / 2 == rank && peer < all.size(); ++peer) {
        gdaki::Endpoint endpoint = all[peer];
        alter(endpoint);
        if (peer != rank) queues[2 * peer + at % 2].connect(endpoint, options);
      }
    }
    world.barrier();
  }
  Link to(u32 peer) const {
    return {queues[std::size_t{2} * peer].handle(),
            queues[2 * peer + 1].handle(),
            memory.data<Memory>(),
            memory.local(),
            remotes[peer],
            fixed};
  }
  void finish() {
    if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error("a kernel failed");
    world.barrier();
  }

  bool fixed;
  gdaki::Bootstrap world{};
  u32 rank = world.rank();
  gdaki::Device nic{};
  gdaki::Buffer memory{nic, gdaki::Location::kGpu, sizeof(Memory)};
  std::vector<gdaki::Queue> queues{};
  std::vector<gdaki::RemoteAddress> remotes{};
};

// These reach into gdaki's queue, as a library's own datapath would.
__device__ __forceinline__ void write_record(const gdaki::QueuePair& qp, u32 end, int word = 0) {
  static_cast<volatile u32*>(qp.record)[word] = gdaki::big_endian(end & 0xffff).bits;
}
__device__ __forceinline__ void ring(const gdaki::QueuePair& qp, u32 end) {
  *static_cast<volatile u64*>(qp.doorbell) =
      u64{qp.number.bits} << 32 | gdaki::big_endian((end & 0xffff) << 8).bits;
}
__device__ __forceinline__ void submit(const gdaki::QueuePair& qp, u32 end) {
  __threadfence();
  write_record(qp, end);
  __threadfence();
  ring(qp, end);
}
// Of the CQE of a WQE: 15 while there is none, 0 for success and 13 for an error.
__device__ __forceinline__ u32 cqe_opcode(const gdaki::QueuePair& qp, u32 index) {
  const u32 word = *static_cast<volatile u32*>(&qp.cqes[index & qp.mask].counter_and_owner);
  return (word >> 24 & 1) == (index / (qp.mask + 1) & 1) ? word >> 28 : 15;
}
__device__ __forceinline__ void await_cqe(const gdaki::QueuePair& qp, u32 index) {
  while (cqe_opcode(qp, index) == 15) {
  }
}

void run(Rank& self);

int main(int argc, char** argv) try {  // NOLINT(misc-definitions-in-headers): each case is one source file
  Rank self{argc > 1 && std::string(argv[1]) == "fixed"};
  run(self);
  self.finish();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
