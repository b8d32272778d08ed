// One process's use of a GPU: its work under way, and the fault that ends all of it.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "emu/gpu/gpu.hpp"
#include "emu/gpu/memory/virtual_memory.hpp"
#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/tasks.hpp"

namespace verbatim::gpu {

class Context {
 public:
  static constexpr std::uint64_t kDefaultStackLimit = 1024;

  // What kernels print is added to `output`.
  Context(Gpu& gpu, VirtualMemory& memory, std::string& output)
      : gpu_(gpu), memory_(memory), space_(memory.space()), output_(output), tasks_(gpu.clock()) {}

  Gpu& gpu() const { return gpu_; }
  VirtualMemory& memory() const { return memory_; }
  memory::AddressSpace& space() const { return space_; }
  const Tasks& tasks() const { return tasks_; }
  // The other GPUs whose memory its kernels may use.
  std::set<std::uint32_t>& peers() { return peers_; }
  // Bytes for each thread's recursive calls.
  std::uint64_t& stack_limit() { return stack_limit_; }

  bool can_launch(const Kernel& kernel, const Shape& shape) const;
  // A kernel must be one that it can launch. A graph's nodes take no work queue.
  Marker submit(const Operation& operation, const Marker& after = {},
                std::optional<std::size_t> work_queue = {});

  // The first fault ends all work, and stays.
  const std::optional<Fault>& fault() const { return fault_; }
  void fail(const ThreadPlace& place, const Fault& fault);
  void print(const std::string& text);

 private:
  Gpu& gpu_;
  VirtualMemory& memory_;
  memory::AddressSpace& space_;
  std::string& output_;
  std::set<std::uint32_t> peers_;
  std::uint64_t stack_limit_ = kDefaultStackLimit;
  std::optional<Fault> fault_;
  Tasks tasks_;
};

}  // namespace verbatim::gpu
