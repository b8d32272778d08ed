#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/gpu/program.hpp"

namespace verbatim::gpu {

// What ends a kernel, and with it the context, as on hardware. Instructions throw it.
struct Fault {
  enum class Kind : std::uint8_t {
    kIllegalAddress,
    kMisalignedAddress,
    kIllegalInstruction,
    kTrap,
    kAssertion,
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

// Threads of one warp that cannot go on. With no readings they wait for other threads, or loop on nothing.
struct StuckThreads {
  ThreadPlace first;
  std::uint32_t count;
  bool at_barrier;
  std::vector<Reading> readings;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void faulted(const ThreadPlace& place, const Fault& fault) = 0;
};

}  // namespace verbatim::gpu
