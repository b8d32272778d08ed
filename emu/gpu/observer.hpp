#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "emu/gpu/loader/routine.hpp"

namespace verbatim::gpu {

class Launch;

// What ends a kernel, and with it the context, as on hardware. Instructions throw it.
struct Fault {
  enum class Kind : std::uint8_t {
    kIllegalAddress,
    kMisalignedAddress,
    kIllegalInstruction,
    kTrap,
    kAssertion,
    kOutOfMemory,
    kUnsupported,  // Verbatim's shortcoming, not the program's
  };
  Kind kind;
  std::string message;
  unsigned lane;
};

// One thread of a kernel, at one instruction.
struct ThreadPlace {
  std::uint32_t gpu;
  std::uint32_t owner;  // of the address space
  std::string kernel;
  std::uint64_t block;
  std::uint32_t thread;
  std::vector<SourceLine> source;
};

// A word of memory as a thread read it.
struct Reading {
  Address address;
  std::uint64_t value;
  std::uint32_t size;
  Lanes lanes;
  const Instruction* instruction;
};

// A word that a loop reads, and what the code that follows compares it with, if that is plain to see.
struct Polled {
  Address address;
  std::uint64_t value;
  std::optional<std::uint64_t> awaited{};
  std::string_view
      relation{};  // to that, such as ">=", which would end the loop. Empty if it is masked or shifted first
};

// Threads of one warp that cannot go on. With no words they wait for other threads, or loop on nothing.
struct StuckThreads {
  ThreadPlace first;
  std::uint32_t count;
  bool at_barrier;
  std::vector<Polled> words;
  const memory::AddressSpace* space;
};

// What some neighbouring lanes load from, or store to, neighbouring addresses outside their block.
struct Access {
  const Warp* warp;
  const Instruction* instruction;
  const memory::Region* region;
  Address address;
  std::uint32_t bytes;  // of all the lanes
  std::uint32_t size;   // of each
  unsigned lane;        // the first
  bool write;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void faulted(const ThreadPlace& /*place*/, const Fault& /*fault*/) {}
  virtual void enqueued(const Launch& /*launch*/) {}
  virtual void started(const Launch& /*launch*/) {}
  // `whole` unless a fault or its process's end has cut it off.
  virtual void ended(const Launch& /*launch*/, bool /*whole*/) {}

  // These three only in an address space that is observed.
  virtual void accessed(const Access& /*access*/) {}
  // Before a store reaches a device. `accessed` follows.
  virtual void storing_to_device(const Access& /*access*/, std::span<const std::byte> /*data*/) {}
  virtual void released(const Warp& /*warp*/, Lanes /*lanes*/, Scope /*scope*/) {}
};

}  // namespace verbatim::gpu
