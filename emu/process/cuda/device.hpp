// One process's use of one GPU: its memory, code, streams and contexts.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "emu/gpu/context.hpp"
#include "emu/process/answer.hpp"
#include "emu/process/cuda/placements.hpp"

namespace verbatim::process {
class Process;
}

namespace verbatim::process::cuda {

using Arguments = std::array<std::uint64_t, 5>;

// Ends a call with a status.
struct Refusal {
  protocol::CudaStatus status;
};

inline void require(bool holds, protocol::CudaStatus status = protocol::kInvalidValue) {
  if (!holds) throw Refusal{status};
}

inline Answer result(std::uint64_t first, std::uint64_t second = 0) {
  return {.reply = {.values = {first, second}}};
}

// The thread that calls, and its current context.
struct Caller {
  pid_t thread;
  std::uint64_t context;
};

class Device {
 public:
  struct Setup {
    std::uint32_t ordinal;
    memory::Address base;
    std::uint64_t range;
    std::uint32_t work_queues;
  };
  Device(Process& process, gpu::Gpu& gpu, const Setup& setup, std::function<void()> progress);

  gpu::Context& context() { return context_; }
  gpu::Streams& streams() { return context_.streams(); }
  Placements& placements() { return placements_; }
  // After a fault, what every call returns.
  protocol::Reply sticky_status() const;

  gpu::Streams::Id stream(std::uint64_t handle, pid_t thread);
  Answer create_stream(bool blocking, std::int32_t priority, std::uint64_t context);
  Answer destroy_stream(std::uint64_t handle, pid_t thread);
  // All of the device's if it is the primary context.
  std::vector<gpu::Streams::Id> streams_of(std::uint64_t context) const;

  // These return the marker that the call waits for, if any.
  gpu::Marker copy(gpu::Streams::Id stream, const Arguments& arguments);
  gpu::Marker fill(gpu::Streams::Id stream, const Arguments& arguments);

  Answer load(memory::Address list, std::uint64_t size, bool is_kernel);
  Answer occupancy(const Arguments& arguments) const;
  Answer launch(const Arguments& arguments, const Caller& caller);

 private:
  Process& process_;
  gpu::Context context_;
  Placements placements_;
  std::map<std::string, gpu::Loader*> loaders_;  // by binary
  std::map<std::string, protocol::Reply> loaded_;
  std::vector<const gpu::Program*> kernels_;
  std::map<pid_t, gpu::Streams::Id> thread_streams_;
};

}  // namespace verbatim::process::cuda
