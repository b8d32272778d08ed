// The interface through which the checker and the trace writer watch a GPU. An observer must not change
// anything in the simulation.
#pragma once

#include <cstdint>
#include <span>

#include "emu/gpu/fault.hpp"
#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/stuck_threads.hpp"

namespace verbatim::gpu {

class Launch;

// Loads or stores that consecutive lanes of a warp make to consecutive addresses. Accesses to local, shared
// and parameter memory are not reported.
struct Access {
  const Warp* warp;
  const Instruction* instruction;
  const memory::Region* region;
  Address address;  // The first lane's address.
  std::uint32_t total_bytes;
  std::uint32_t bytes_per_lane;
  unsigned first_lane;
  bool is_write;
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_fault(const ThreadLocation& /*location*/, const Fault& /*fault*/) {}
  virtual void on_launch_enqueued(const Launch& /*launch*/) {}
  virtual void on_launch_started(const Launch& /*launch*/) {}
  // `is_complete` is false if a fault, or the end of the process, stopped the kernel early.
  virtual void on_launch_ended(const Launch& /*launch*/, bool /*is_complete*/) {}

  // The methods below are called only for a process whose address space also has a memory::Observer
  // (emu/memory/observer.hpp). The checker, which looks for races, sets one on each process that launches a
  // kernel or creates a QP. Without the checker, kernels are spared the cost of these calls.
  virtual void on_kernel_access(const Access& /*access*/) {}
  // Called before a store reaches a device, such as a doorbell. The store is then also reported as an access.
  virtual void on_mmio_store(const Access& /*access*/, std::span<const std::byte> /*data*/) {}
  // Called for a release fence, an access with release semantics, and a barrier.
  virtual void on_release_fence(const Warp& /*warp*/, LaneMask /*lanes*/, Scope /*scope*/) {}
};

}  // namespace verbatim::gpu
