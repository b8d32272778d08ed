// A CUDA context: one process's use of one GPU. emu/cuda submits operations to the context. The first fault
// ends all of them.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "emu/gpu/gpu.hpp"
#include "emu/gpu/memory/virtual_memory.hpp"
#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/task_scheduler.hpp"

namespace verbatim::gpu {

class Context {
 public:
  // What kernels print with printf is appended to `printf_output`.
  Context(Gpu& gpu, VirtualMemory& memory, std::string& printf_output)
      : gpu_(gpu),
        memory_(memory),
        space_(memory.space()),
        printf_output_(printf_output),
        task_scheduler_(gpu.timer_service()) {}

  Gpu& gpu() const { return gpu_; }
  VirtualMemory& memory() const { return memory_; }
  memory::AddressSpace& space() const { return space_; }
  const TaskScheduler& task_scheduler() const { return task_scheduler_; }
  // The ids of the GPUs to which peer access is enabled.
  std::set<std::uint32_t>& enabled_peers() { return enabled_peers_; }
  // cudaLimitStackSize. Here it limits only the stack that a thread's recursive calls use.
  std::uint64_t& stack_limit_bytes() { return stack_limit_bytes_; }

  // Whether the shape is within the limits of the GPU and the launch bounds of the kernel.
  bool can_launch(const Kernel& kernel, const LaunchShape& shape) const;
  // Starts the operation once `after` is reached, and returns a marker of the operation's end. A marker is a
  // point in the GPU's work that other work can wait for. A kernel must pass can_launch(). `work_queue` is
  // the GPU's hardware queue that the operation's stream uses (see scheduling/task_scheduler.hpp). A graph's
  // nodes use none.
  Marker submit(const Operation& operation, const Marker& after = {},
                std::optional<std::size_t> work_queue = {});

  // The first fault. As in CUDA, the error is sticky.
  const std::optional<Fault>& fault() const { return fault_; }
  // Records the fault and ends all the context's work. Does nothing after the first fault.
  void fail(const ThreadLocation& location, const Fault& fault);
  // Returns a location for a report about work that has no particular thread, such as a copy.
  ThreadLocation location_without_thread(std::string description) const;
  void append_printf_output(const std::string& text);

 private:
  static constexpr std::uint64_t kDefaultStackLimitBytes = 1024;

  Gpu& gpu_;
  VirtualMemory& memory_;
  memory::AddressSpace& space_;
  std::string& printf_output_;
  std::set<std::uint32_t> enabled_peers_;
  std::uint64_t stack_limit_bytes_ = kDefaultStackLimitBytes;
  std::optional<Fault> fault_;
  TaskScheduler task_scheduler_;
};

}  // namespace verbatim::gpu
