// The CUDA state that the simulator keeps: a Session for each process, and one SharedState for the whole run.
// The request handlers in this folder read and change it.
#pragma once

#include <span>
#include <unordered_map>

#include "emu/cuda/driver.hpp"
#include "emu/cuda/host_function_queue.hpp"
#include "emu/cuda/objects.hpp"

namespace verbatim::cuda {

// An object for which a process has asked for a cuIpc handle.
template <class Object>
struct IpcExport {
  std::weak_ptr<Object> object;
  std::uint32_t host;
  pid_t exporter;
};
template <class Object>
using IpcExports = std::map<std::uint64_t, IpcExport<Object>>;  // By export id.

// An allocation that was exported as a file descriptor. That file descriptor is the read end of a pipe, so
// the simulator can tell from the write end when every copy of it has been closed.
struct ExportedAllocation {
  FileDescriptor pipe_write_end;
  std::uint32_t host;
  Allocation allocation;
};

// What all processes of a run share.
struct SharedState {
  // Releases the exported allocations whose file descriptors have all been closed.
  void release_closed_exports();

  machine::Cluster& cluster;
  gpu::ptx::Cache ptx_cache{};
  std::uint64_t last_export_id = 0;
  IpcExports<gpu::PhysicalMemory> exported_memory{};
  IpcExports<Event> exported_events{};
  std::map<std::uint64_t, ExportedAllocation> exported_allocations{};  // By the pipe's inode.
};

// The references to a CUuserObject that the program holds, as opposed to those that graphs hold.
struct UserObjectReferences {
  std::shared_ptr<void> object;
  std::int64_t count = 0;
};

// All CUDA objects of one process.
struct Session {
  Session(SharedState& shared_state, Client& process)
      : shared(shared_state), client(process), host_functions(shared_state.cluster.scheduler()) {}
  ~Session();

  Handle new_handle() { return ++last_handle; }
  const machine::HostSpec& host_spec() const { return shared.cluster.host_spec(); }
  Time now() const { return shared.cluster.scheduler().now(); }

  // Fails the call if the process has no such device.
  Device& device(std::uint64_t ordinal);
  // Returns -1 if the GPU is not visible to the process.
  std::int32_t ordinal_of(const gpu::Gpu& gpu) const;
  // After a kernel has faulted in a context, these two fail the call with the fault's error, as CUDA does.
  Context& context(Handle handle);
  void require_no_fault(Handle handle) { context(handle); }

  // These access the process's memory, and fail the call if they cannot.
  std::string read_text(const Span& text) const;
  std::vector<Handle> read_handles(const Span& list) const;
  void write_handles(Span& list, std::span<const Handle> handles) const;

  // The order matters: members are destroyed from last to first, and each may still use those above it.
  SharedState& shared;
  Client& client;
  Handle last_handle = 0x100;          // CUDA gives some smaller handles a special meaning.
  std::uint32_t work_queue_count = 0;  // From CUDA_DEVICE_MAX_CONNECTIONS.
  std::vector<Device> devices;         // By ordinal.
  std::string printf_output;           // What kernels have printed and the process has not yet fetched.
  HostFunctionQueue host_functions;
  std::map<Handle, Pool> pools;
  std::optional<gpu::VirtualMemory> memory;  // Empty until cuInit.
  std::map<Handle, Allocation> allocations;
  std::map<std::filesystem::path, std::shared_ptr<const gpu::ptx::Library>> ptx_by_binary;
  std::map<Handle, Library> libraries;
  std::unordered_map<Handle, KernelReference> kernels;
  std::map<Handle, std::weak_ptr<void>> user_objects;
  std::map<Handle, UserObjectReferences> user_object_references;
  std::unordered_map<Handle, std::shared_ptr<Event>> events;
  std::map<Handle, Graph> graphs;
  std::map<Handle, ExecutableGraph> executables;
  std::unordered_map<Handle, Stream> streams;
  std::vector<std::shared_ptr<Capture>> active_captures;
  std::map<Handle, Context> contexts;
};

}  // namespace verbatim::cuda
