// What a process's handles stand for.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "emu/gpu/context.hpp"
#include "emu/protocol/cuda.hpp"

namespace verbatim::cuda {

namespace request = protocol::cuda;
using memory::Address;
using request::Handle;

// Ends a call with a status.
struct Refusal {
  request::Status status;
};

inline void require(bool holds, request::Status status = request::kInvalidValue) {
  if (!holds) throw Refusal{status};
}

template <class Table>
auto& look_up(Table& table, Handle handle, request::Status otherwise = request::kInvalidHandle) {
  const auto found = table.find(handle);
  require(found != table.end(), otherwise);
  return found->second;
}

struct Capture;
struct Graph;

struct Event {
  std::uint32_t gpu;
  bool timed;
  bool interprocess;
  gpu::Marker marker{};
  // If it was last recorded in a capture, the nodes that it stands for.
  std::shared_ptr<Capture> capture{};
  std::vector<Handle> nodes{};
};

struct EventRecord {
  std::shared_ptr<Event> event;
};
struct EventWait {
  std::shared_ptr<Event> event;
};
struct ChildGraph {
  std::shared_ptr<const Graph> graph;
};
// What a stream or a graph's node does.
using Operation = std::variant<gpu::Operation, request::HostFunction, EventRecord, EventWait, ChildGraph>;

struct Node {
  Operation operation;
  Handle context;
  std::vector<std::size_t> dependencies{};
};

struct Graph {
  std::vector<Node> nodes;
  // User objects and captured allocations, which last while any graph or launch holds them.
  std::multimap<Handle, std::shared_ptr<void>> held;
};

struct Executable {
  Handle original;
  Graph graph;
  gpu::Marker last_launch{};
};

struct Capture {
  Handle graph;
  Handle origin;  // the stream in which it began
  pid_t thread;
  std::uint32_t mode;
  std::set<Handle> streams{};
  std::set<Handle> ends{};  // captured nodes that no later one follows, which must be joined
  bool invalidated = false;
  bool ended = false;
};

struct Stream {
  Handle id;
  Handle context;
  bool blocking;
  bool legacy = false;
  std::int32_t priority = 0;
  gpu::Marker last{};
  std::size_t work_queue = 0;  // while it has work
  std::shared_ptr<Capture> capture{};
  std::vector<Handle> dependencies{};  // of the next node that it captures
};

// The attributes that a program can give a kernel.
struct KernelSettings {
  std::optional<std::int32_t> max_dynamic_shared;
  std::int32_t carveout = -1;
  gpu::Dimensions cluster{};
  std::int32_t large_clusters = 0;
  std::int32_t cluster_policy = 0;
};

struct LoadedLibrary {
  std::shared_ptr<gpu::Loader> loader;
  std::map<const gpu::ptx::Function*, KernelSettings> settings{};
};

// The memory, code and work of a context. Green contexts share their primary context's.
struct ContextState {
  ContextState(gpu::Gpu& device, gpu::VirtualMemory& memory, std::string& output, Handle own)
      : handle(own), gpu(device, memory, output) {}

  Handle handle;
  std::map<const gpu::ptx::Library*, LoadedLibrary> libraries;
  // By CUlimit, with CUDA's defaults. The first, the stack's, is in `gpu`.
  std::array<std::uint64_t, 7> limits{0, 8'650'752, 8 << 20, 2, 2048, 64, 9'830'400};
  gpu::Outstanding work;
  gpu::Context gpu;
};

struct Context {
  Handle handle;
  Handle id;
  std::shared_ptr<ContextState> state;
  gpu::Multiprocessors multiprocessors;
  gpu::WorkQueues work_queues;
  std::uint32_t flags = 0;
  bool green = false;
  bool balanced = false;

  Handle legacy_stream = 0;
  std::map<pid_t, Handle> thread_streams{};
  gpu::Outstanding work{};           // of its own streams, if it is green
  gpu::Outstanding blocking_work{};  // which the legacy stream must wait for
  gpu::Marker awaited{};             // by all its later work
};

struct Library {
  gpu::ptx::Binary binary{};  // if the runtime registered it
  gpu::ptx::Registration registration{};
  std::shared_ptr<const gpu::ptx::Library> ptx{};                            // found when it is first needed
  Handle context = 0;                                                        // of a module
  std::map<std::pair<const gpu::ptx::Function*, Handle>, Handle> kernels{};  // by definition and context
};

// A CUkernel or, with a context, a CUfunction.
struct KernelHandle {
  Handle library;
  gpu::ptx::Definition definition;
  Handle context;
};

// Of cuMemCreate.
struct Allocation {
  std::shared_ptr<gpu::PhysicalMemory> memory;
  request::AllocationProperties properties;
  std::uint32_t references = 1;
  std::uint32_t mappings = 0;
};

struct Pool {
  std::uint32_t device;
  std::uint64_t max_size;
  memory::Rights rights;
  // By CUmemPool_attribute. The first three allow kinds of reuse.
  std::array<std::uint64_t, 9> attributes{0, 1, 1, 1};
};

struct Device {
  gpu::Gpu* gpu;
  std::uint32_t retained = 0;  // its primary context
  std::uint32_t primary_flags = 0;
  Handle default_pool = 0;
  Handle current_pool = 0;
};

}  // namespace verbatim::cuda
