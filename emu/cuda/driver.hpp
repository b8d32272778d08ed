// The simulator's half of the CUDA driver, as the supervisor (emu/supervisor/, which runs the processes and
// receives their requests) uses it. The other half is the replacement for libcuda inside each process
// (emu/preload/cuda/). Each process has a session, which serves the process's requests with the virtual GPUs
// of its host.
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
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::cuda {

// What the driver needs from the process that it serves.
class Client {
 public:
  virtual ~Client() = default;
  virtual memory::AddressSpace& space() = 0;
  // The index of the process's host in the cluster.
  virtual std::uint32_t host() const = 0;
  // Returns the NIC doorbell registers that the process has mapped from `address` on, or null if the address
  // is not in a doorbell page.
  virtual std::unique_ptr<memory::MmioDevice> doorbell_at(memory::Address address) const = 0;
  // Returns the folders in which the user has said that PTX files are. It also records those folders and the
  // files beside `binary` as inputs of the run, so that a sweep does not reuse the run's result after they
  // have changed.
  virtual std::vector<std::filesystem::path> ptx_folders_for(const std::filesystem::path& binary) = 0;
  virtual void report(Problem kind, const std::string& message) = 0;
};

// One request as it arrives from a thread.
struct Message {
  std::uint64_t request_id;         // See protocol::cuda::request_id.
  memory::Address request_address;  // The request's struct is at this address in the process.
  pid_t thread;
  protocol::cuda::Handle context;  // The thread's current context, or 0.
  std::uint64_t capture_mode;      // The thread's CUstreamCaptureMode.
};

// Tells the supervisor when to reply to a request, and with what.
struct Outcome {
  // The reply waits for this GPU work, if there is any, to complete, and for simulated time to reach
  // `not_before`.
  gpu::Marker awaited{};
  Time not_before{};
  // The request was a query that found its work unfinished, so the thread is probably in a polling loop.
  bool is_polling = false;
  // The request is from the thread with which the libcuda replacement calls host functions
  // (cuLaunchHostFunc), and that thread is idle until one is ready. None may ever come, so its wait is never
  // reported as a hang.
  bool is_idle = false;
  // A file descriptor to send with the reply.
  FileDescriptor descriptor{};
  // Runs when the wait is over. It writes the results to the process and returns the status.
  std::function<protocol::cuda::Status()> finish{};
};

struct SharedState;
struct Session;

// Holds what all processes of a run share, and opens their sessions.
class Driver {
 public:
  explicit Driver(machine::Cluster& cluster);
  ~Driver();

  std::shared_ptr<Session> open_session(Client& client);

 private:
  std::unique_ptr<SharedState> shared_;
};

Outcome serve(Session& session, const Message& message);
// Whether the request may free memory that a NIC is still using. The supervisor delays such a request in
// simulated time while the process has sends in flight.
bool may_free_memory(const Message& message);
// Whether kernels have printed text that the process has not yet fetched.
bool has_printf_output(const Session& session);

// Returns the indexes, within a host, of the GPUs that a value of CUDA_VISIBLE_DEVICES selects. `uuids` has
// the UUID of each GPU of the host. As in CUDA, an invalid entry ends the list.
std::vector<std::uint32_t> visible_gpus(const std::string& list, const std::vector<std::string>& uuids);

}  // namespace verbatim::cuda
