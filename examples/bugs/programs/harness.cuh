// The code that all bug examples share. It provides main(), ranks that are connected to each other, and
// helpers that drive a send queue by hand. Each example defines run(), and takes the argument `faulty` or
// `fixed`. In each example, the comment "found here" marks the line that Verbatim reports for the faulty
// version.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// The registered memory of each rank. `signal` comes first, so the memory's address is also the signal's.
struct Memory {
  u64 signal;
  u64 credit;  // A second signal. Kernels also store values here so that their loads are not optimized away.
  u64 flags[6];    // NOLINT(modernize-avoid-c-arrays)
  u64 data[8192];  // NOLINT(modernize-avoid-c-arrays)
};
inline constexpr std::size_t kCredit = offsetof(Memory, credit);
inline constexpr std::size_t kFlags = offsetof(Memory, flags);
inline constexpr std::size_t kData = offsetof(Memory, data);

// The sizes of the examples' transfers: one that fits in a packet, and one that needs many packets.
inline constexpr u32 kSmallBytes = 64;
inline constexpr u32 kLargeBytes = sizeof(Memory::data);

// What a kernel needs in order to communicate with one peer.
struct Link {
  gdaki::QueuePair* qp;
  gdaki::QueuePair* other_qp;   // A second QP to the same peer.
  Memory* memory;               // This rank's memory.
  gdaki::LocalAddress local;    // The same memory, as the NIC addresses it.
  gdaki::RemoteAddress remote;  // The peer's memory.
  bool is_fixed;                // Whether to run the corrected version of the example.
};

// The resources of this process, which is one rank: one of the participants that the scenario starts.
struct Rank {
  static constexpr std::size_t kQueuesPerPeer = 2;

  // Creates the queues and exchanges memory addresses. connect() calls this if the example has not.
  void create_queues(const gdaki::QueueOptions& options = {}) {
    for (std::size_t index = 0; index < kQueuesPerPeer * world.size(); ++index)
      queues.emplace_back(nic, gdaki::Location::kGpu, options);
    remote_addresses = world.all_gather(buffer.remote());
  }

  // Connects the queues to all other ranks. `edit_endpoint` may change each peer's endpoint first.
  template <class EditEndpoint = void (*)(gdaki::Endpoint&)>
  void connect(
      const gdaki::ConnectOptions& options = {},
      EditEndpoint edit_endpoint = [](gdaki::Endpoint& /*peer*/) {}) {
    if (queues.empty()) create_queues();
    for (std::size_t index = 0; index < queues.size(); ++index) {
      // In this round, every rank offers one of its queues to the rank `target`.
      const std::vector<gdaki::Endpoint> offered = world.all_gather(queues[index].endpoint());
      const std::size_t target = index / kQueuesPerPeer;
      if (target != rank) continue;
      for (u32 peer = 0; peer < offered.size(); ++peer) {
        gdaki::Endpoint endpoint = offered[peer];
        edit_endpoint(endpoint);
        if (peer != rank) queues[kQueuesPerPeer * peer + index % kQueuesPerPeer].connect(endpoint, options);
      }
    }
    world.barrier();
  }

  Link link_to(u32 peer) const {
    return {queues[kQueuesPerPeer * peer].handle(),
            queues[kQueuesPerPeer * peer + 1].handle(),
            buffer.data<Memory>(),
            buffer.local(),
            remote_addresses[peer],
            is_fixed};
  }

  // Waits for this rank's kernels, and then for all other ranks.
  void synchronize() {
    if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error("a kernel failed");
    world.barrier();
  }

  bool is_fixed;
  gdaki::Bootstrap world{};  // Connects the processes of all ranks, for barriers and all-gathers.
  u32 rank = world.rank();
  gdaki::Device nic{};
  gdaki::Buffer buffer{nic, gdaki::Location::kGpu, sizeof(Memory)};
  std::vector<gdaki::Queue> queues{};
  std::vector<gdaki::RemoteAddress> remote_addresses{};
};

// The functions below use the internal fields of a QueuePair, as a library with its own datapath would. The
// `index` of a WQE is the number of WQEs before it in its queue, which gdaki calls its ticket. `end` is the
// index after the last WQE.

// The NIC sees only the low 16 bits of a WQE index.
inline constexpr u32 kIndexMask = 0xffff;

// A doorbell record has the receive queue's word and then the send queue's. QueuePair::doorbell_record points
// to the second, and these values are offsets from there.
enum RecordWord : int { kReceiveWord = -1, kSendWord = 0 };

__device__ __forceinline__ void write_doorbell_record(const gdaki::QueuePair& qp, u32 end,
                                                      RecordWord word = kSendWord) {
  static_cast<volatile u32*>(qp.doorbell_record)[word] = gdaki::big_endian(end & kIndexMask).bits;
}

// A doorbell has the form of a control segment's first 8 bytes: the WQE index, and then the QP number.
__device__ __forceinline__ void ring_doorbell(const gdaki::QueuePair& qp, u32 end) {
  const u32 index_word = gdaki::big_endian((end & kIndexMask) << 8).bits;
  *static_cast<volatile u64*>(qp.doorbell) = u64{qp.shifted_qp_number.bits} << 32 | index_word;
}

// Hands filled WQEs to the NIC correctly.
__device__ __forceinline__ void submit(const gdaki::QueuePair& qp, u32 end) {
  __threadfence();  // Orders the WQEs before the doorbell record.
  write_doorbell_record(qp, end);
  __threadfence();  // Orders the doorbell record before the doorbell.
  ring_doorbell(qp, end);
}

// Returns the opcode of the CQE for the WQE `index`. That is kCqeRequester after a success,
// kCqeRequesterError after an error, and kCqeInvalid while the CQE has not arrived.
__device__ __forceinline__ u32 cqe_opcode(const gdaki::QueuePair& qp, u32 index) {
  const u32 word = *static_cast<volatile u32*>(&qp.cqes[index & qp.slot_mask].counter_and_owner);
  // The NIC sets a CQE's owner bit on odd passes over the CQ, which tells a new CQE from the last pass's. The
  // depth, slot_mask + 1, is a power of two.
  const bool is_odd_pass = (index & (qp.slot_mask + 1)) != 0;
  const bool has_owner_bit = (word & gdaki::kCqeOwnerBit) != 0;
  return has_owner_bit == is_odd_pass ? word >> gdaki::kCqeOpcodeShift : gdaki::kCqeInvalid;
}

__device__ __forceinline__ void wait_for_cqe(const gdaki::QueuePair& qp, u32 index) {
  while (cqe_opcode(qp, index) == gdaki::kCqeInvalid) {
  }
}

// Each example defines this function, which every rank runs.
void run(Rank& self);

int main(int argc, char** argv) try {  // NOLINT(misc-definitions-in-headers): each example is one source file
  const bool is_fixed = argc > 1 && std::string(argv[1]) == "fixed";
  Rank self{is_fixed};
  run(self);
  self.synchronize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
