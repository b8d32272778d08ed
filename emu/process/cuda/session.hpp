// Serves one process's CUDA calls from its host's virtual GPUs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "emu/machine/doorbell_window.hpp"
#include "emu/process/cuda/device.hpp"

namespace verbatim::process::cuda {

class Session {
 public:
  // With the arguments of kAttachGpu.
  Session(Process& process, const Arguments& arguments);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Answer serve(const protocol::Request& request, pid_t thread);
  bool has_output() const;

 private:
  struct Event {
    std::uint32_t ordinal;
    bool timed;
    gpu::Marker marker{};
  };
  struct Registration {
    std::uint32_t ordinal;
    std::unique_ptr<machine::DoorbellWindow> window;  // null for plain memory
  };

  // session.cpp
  Device& device(std::uint64_t ordinal);
  gpu::Gpu& hardware(std::uint64_t ordinal);
  std::uint64_t current_context(pid_t thread);
  // That of a stream or context, or the current one for a default stream.
  std::uint32_t ordinal_of(std::uint64_t handle, pid_t thread);
  void reset(std::uint32_t ordinal);
  Answer dispatch(const protocol::Request& request, pid_t thread);
  Answer serve_stream(const protocol::Request& request, pid_t thread);
  Answer serve_event(const protocol::Request& request, pid_t thread);
  Answer serve_context(const protocol::Request& request, pid_t thread);
  Answer await(std::uint32_t ordinal, std::vector<gpu::Marker> markers, bool only_ask = false);
  Event& event(std::uint64_t handle);
  Answer describe(memory::Address properties, std::uint64_t ordinal);
  Answer take_output(memory::Address buffer, std::uint64_t size);

  // session_memory.cpp
  Answer serve_memory(const protocol::Request& request, std::uint32_t ordinal);
  // Of the device in whose range the address lies, and the number of devices if there is none.
  std::uint32_t ordinal_at(memory::Address address) const;
  Answer free(memory::Address address);
  Answer register_host(memory::Address address, std::uint64_t size, bool io, std::uint32_t ordinal);
  Answer classify(memory::Address address) const;
  Answer share(memory::Address address);
  Answer open_shared(std::uint64_t handle, std::uint32_t ordinal);
  Answer set_peer_access(std::uint32_t ordinal, std::uint64_t peer, bool enable);

  Process& process_;
  memory::Address base_;
  std::uint64_t range_;
  std::uint32_t work_queues_;
  std::vector<std::uint32_t> visible_;            // by ordinal, the GPU's number in the cluster
  std::vector<std::unique_ptr<Device>> devices_;  // by ordinal; made on first use
  std::map<pid_t, std::uint64_t> current_;
  std::map<memory::Address, Registration> registrations_;
  std::map<std::uint64_t, Event> events_;
  std::uint64_t next_event_ = 0x100;
};

// The indexes within a host that CUDA_VISIBLE_DEVICES selects. As in CUDA, a wrong entry ends the list.
std::vector<std::uint32_t> visible_gpus(const std::string& list, std::uint32_t gpus);

}  // namespace verbatim::process::cuda
