// Serves one process's CUDA calls from its host's virtual GPU.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "emu/gpu/context.hpp"
#include "emu/machine/host.hpp"
#include "emu/process/answer.hpp"
#include "emu/process/placements.hpp"

namespace verbatim::process {

class Process;

class CudaSession {
 public:
  CudaSession(Process& process, memory::Address base, std::uint64_t range);
  CudaSession(const CudaSession&) = delete;
  CudaSession& operator=(const CudaSession&) = delete;
  ~CudaSession();

  Answer serve(const protocol::Request& request, pid_t thread);
  bool has_output() { return !gpu_->output().empty(); }

 private:
  using Arguments = std::array<std::uint64_t, 5>;
  struct Event {
    bool timed;
    gpu::Marker marker;
  };

  void reset();
  void unregister_all();
  Answer dispatch(const protocol::Request& request, pid_t thread);
  protocol::Reply sticky_status() const;
  Answer await(std::vector<gpu::Marker> markers, bool only_ask = false);
  gpu::Streams::Id stream(std::uint64_t handle, pid_t thread);
  Event& event(std::uint64_t handle);

  Answer describe(memory::Address properties);
  Answer take_output(memory::Address buffer, std::uint64_t size);
  Answer free(memory::Address address);
  Answer register_host(memory::Address address, std::uint64_t size, bool io);
  Answer unregister_host(memory::Address address);
  Answer classify(memory::Address address) const;
  Answer copy(gpu::Streams::Id stream, const Arguments& arguments);
  Answer fill(gpu::Streams::Id stream, const Arguments& arguments);
  Answer load(memory::Address list, std::uint64_t size, bool is_kernel);
  Answer launch(gpu::Streams::Id stream, const Arguments& arguments, pid_t thread);
  Answer create_stream(const Arguments& arguments, pid_t thread);
  Answer serve_context(const protocol::Request& request, pid_t thread);
  static Answer elapsed_time(const Event& start, const Event& end);

  Process& process_;
  memory::Address base_;
  std::uint64_t range_;
  std::unique_ptr<gpu::Context> gpu_;
  Placements placements_{0};
  std::map<memory::Address, std::unique_ptr<machine::DoorbellWindow>>
      registrations_;                            // null for plain memory
  std::map<std::string, gpu::Loader*> loaders_;  // by binary
  std::map<std::string, protocol::Reply> loaded_;
  std::vector<const gpu::Program*> kernels_;
  std::map<std::uint64_t, Event> events_;
  std::uint64_t next_event_ = 0x100;
  std::map<pid_t, gpu::Streams::Id> thread_streams_;
};

}  // namespace verbatim::process
