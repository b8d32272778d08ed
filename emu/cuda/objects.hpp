// The objects behind a program's CUDA handles: events, graphs, streams, contexts, libraries and memory pools.
// A Session (session.hpp), which is the simulator's CUDA state for one process, owns them. A gpu::Marker,
// which many of them hold, is a point in the GPU's work that is reached when all work before it has
// completed. A null marker counts as reached.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "emu/cuda/errors.hpp"
#include "emu/gpu/context.hpp"

namespace verbatim::cuda {

namespace requests = protocol::cuda;
using memory::Address;
using protocol::cuda::device_of;
using protocol::cuda::HostFunction;
using protocol::cuda::primary_context;
using protocol::cuda::Span;
using protocol::cuda::Target;
using protocol::cuda::to_flag;

struct Capture;
struct Graph;

// A CUevent.
struct Event {
  std::uint32_t gpu_id = 0;
  bool has_timing = false;
  bool is_interprocess = false;
  gpu::Marker marker{};  // Where the event was last recorded.
  // If the event was last recorded during a stream capture: that capture, and the nodes that a wait for the
  // event depends on.
  std::shared_ptr<Capture> capture{};
  std::vector<Handle> captured_nodes{};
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
// One step of a stream or one node of a graph. It is a plain value, so a graph can run it many times.
using Operation = std::variant<gpu::Operation, HostFunction, EventRecord, EventWait, ChildGraph>;

// A CUgraphNode.
struct Node {
  Operation operation;
  Handle context;
  std::vector<std::size_t> dependencies{};  // Indexes into Graph::nodes.
};

// A CUgraph.
struct Graph {
  std::vector<Node> nodes;
  // User objects (by handle) and memory that was freed during a capture (under handle 0). Each lives as long
  // as any copy or launch of the graph does.
  std::multimap<Handle, std::shared_ptr<void>> retained_objects;
};

// A CUgraphExec, which is a copy of the graph from which it was instantiated.
struct ExecutableGraph {
  Handle source_graph;
  Graph graph;
  gpu::Marker last_launch{};
};

// A stream capture, from cuStreamBeginCapture on.
struct Capture {
  Handle graph;
  Handle origin_stream;        // The stream in which the capture began.
  pid_t thread;                // The thread that began it.
  std::uint32_t mode;          // A CUstreamCaptureMode.
  std::set<Handle> streams{};  // The origin stream, and those that have joined by waiting for an event.
  // Captured nodes on which no other node depends yet. The origin stream must wait for all of them before the
  // capture ends.
  std::set<Handle> leaf_nodes{};
  bool is_invalidated = false;
  bool has_ended = false;
};

// A CUstream.
struct Stream {
  Handle handle;
  Handle context;
  bool is_blocking;  // A blocking stream synchronizes with its context's legacy default stream.
  bool is_legacy = false;
  std::int32_t priority = 0;
  gpu::Marker last_operation{};
  std::size_t work_queue = 0;  // The hardware queue that the stream keeps while it has work.
  // While the stream is being captured: the capture, and the nodes that its next node will depend on.
  std::shared_ptr<Capture> capture{};
  std::vector<Handle> capture_dependencies{};
};

// The attributes of a kernel that cuFuncSetAttribute can change.
struct KernelSettings {
  std::optional<std::int32_t> max_dynamic_shared_bytes;
  std::int32_t shared_carveout_percent = -1;  // -1 means no preference.
  gpu::Dimensions required_cluster{};
  std::int32_t allows_non_portable_clusters = 0;
  std::int32_t cluster_scheduling_policy = 0;
};

// A library's code and variables in one context.
struct LoadedLibrary {
  std::shared_ptr<gpu::Loader> loader;
  std::map<const gpu::ptx::Function*, KernelSettings> kernel_settings{};
};

// The memory, code and work of a context. A green context, which uses only a part of a GPU, shares this state
// with its primary context.
struct ContextState {
  ContextState(gpu::Gpu& device, gpu::VirtualMemory& memory, std::string& printf_output, Handle owner)
      : handle(owner), gpu(device, memory, printf_output) {}

  Handle handle;  // The context that owns this state, which is never a green one.
  std::map<const gpu::ptx::Library*, LoadedLibrary> libraries;
  // Indexed by CUlimit, and initialized with CUDA's defaults.
  std::array<std::uint64_t, 7> limits{
      0,          // CU_LIMIT_STACK_SIZE is kept in `gpu` instead.
      8'650'752,  // CU_LIMIT_PRINTF_FIFO_SIZE
      8 << 20,    // CU_LIMIT_MALLOC_HEAP_SIZE
      2,          // CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH
      2048,       // CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT
      64,         // CU_LIMIT_MAX_L2_FETCH_GRANULARITY
      9'830'400,  // CU_LIMIT_PERSISTING_L2_CACHE_SIZE
  };
  // The unfinished work of all streams, including those of green contexts.
  gpu::PendingMarkers pending_work;
  gpu::Context gpu;
};

// A CUcontext or a CUgreenCtx.
struct Context {
  Handle handle;
  Handle id;  // For cuCtxGetId. A primary context keeps its handle after a reset, but gets a new id.
  std::shared_ptr<ContextState> state;
  gpu::MultiprocessorSet multiprocessors;
  gpu::WorkQueueSet work_queues;
  std::uint32_t flags = 0;
  bool is_green = false;
  bool has_balanced_queues = false;  // See CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED.

  Handle legacy_stream = 0;
  std::map<pid_t, Handle> per_thread_streams{};
  gpu::PendingMarkers green_work{};            // The work of this context's own streams, if it is green.
  gpu::PendingMarkers blocking_stream_work{};  // The legacy stream must wait for this work.
  gpu::Marker awaited_events{};                // All later work waits for the events of cuCtxWaitEvent.
};

// A CUlibrary or a CUmodule. A module is a library that belongs to one context.
struct Library {
  // These two are set if the CUDA runtime registered the library as part of a binary.
  gpu::ptx::Binary binary{};
  gpu::ptx::Registration registration{};
  // A binary's PTX is searched for only when it is first needed.
  std::shared_ptr<const gpu::ptx::Library> ptx{};
  Handle module_context = 0;  // 0 unless the library is a module.
  // The handles of its kernels, by PTX function and context.
  std::map<std::pair<const gpu::ptx::Function*, Handle>, Handle> kernels{};
};

// A CUfunction, or a CUkernel if `context` is 0.
struct KernelReference {
  Handle library;
  gpu::ptx::Definition definition;
  Handle context;
};

// Physical memory from cuMemCreate. It lives while a handle refers to it or it is mapped.
struct Allocation {
  std::shared_ptr<gpu::PhysicalMemory> memory;
  requests::AllocationProperties properties;
  std::uint32_t reference_count = 1;
  std::uint32_t mapping_count = 0;
};

// A CUmemoryPool.
struct Pool {
  std::uint32_t device;
  std::uint64_t max_bytes;
  memory::GpuPermissions rights;
  // Indexed by CUmemPool_attribute, which starts at 1. Attributes 1 to 3 are the CU_MEMPOOL_ATTR_REUSE_*
  // flags, which are on by default.
  std::array<std::uint64_t, 9> attributes{0, 1, 1, 1};
};

// A GPU as one process sees it.
struct Device {
  gpu::Gpu* gpu;
  std::uint32_t primary_retain_count = 0;
  std::uint32_t primary_flags = 0;
  Handle default_pool = 0;
  Handle current_pool = 0;
};

}  // namespace verbatim::cuda
