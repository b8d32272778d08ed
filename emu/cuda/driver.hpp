// The simulator's half of the CUDA driver. Each process has a session, which serves its requests from its
// host's virtual GPUs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "emu/cuda/problem.hpp"
#include "emu/machine/cluster.hpp"
#include "emu/protocol/cuda.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::cuda {

// What the driver needs from the process that it serves.
class Client {
 public:
  virtual ~Client() = default;
  virtual memory::AddressSpace& space() = 0;
  virtual std::uint32_t host() const = 0;
  // The doorbell registers that the process has mapped from there on; null if it is no such page.
  virtual std::unique_ptr<memory::Device> doorbell_at(memory::Address address) const = 0;
  // Where the user says that PTX is. It notes that the run depends on these, and on the files beside
  // `binary`.
  virtual std::vector<std::filesystem::path> ptx_folders_for(const std::filesystem::path& binary) = 0;
  virtual void report(Problem kind, const std::string& message) = 0;
};

struct Message {
  std::uint64_t id;
  memory::Address request;
  pid_t thread;
  protocol::cuda::Handle context;  // the thread's current one
  std::uint64_t capture_mode;      // and its mode
};

// What the calling thread waits for, and what it is then told.
struct Outcome {
  gpu::Marker awaited{};
  Time not_before{};
  bool polls = false;
  bool idles = false;  // it is the driver's own thread, which has nothing to do
  Descriptor descriptor{};
  std::function<protocol::cuda::Status()> finish{};
};

struct Shared;
struct Session;

class Driver {
 public:
  explicit Driver(machine::Cluster& cluster);
  ~Driver();

  std::shared_ptr<Session> open_session(Client& client);

 private:
  std::unique_ptr<Shared> shared_;
};

Outcome serve(Session& session, const Message& message);
// Whether a request may take memory away from a NIC.
bool tears_down(const Message& message);
// Whether kernels have printed what the process has not yet taken.
bool has_output(const Session& session);

// The indexes within a host that CUDA_VISIBLE_DEVICES selects, given the GPUs' UUIDs. As in CUDA, a wrong
// entry ends the list.
std::vector<std::uint32_t> visible_gpus(const std::string& list, const std::vector<std::string>& uuids);

}  // namespace verbatim::cuda
