// What the handlers of CUDA requests share. Each family of the CUDA API has one source file in this folder,
// in three parts: its request structs, one handler for each request, and a table of those handlers.
//
// The build copies the request structs into a header for the libcuda replacement (see
// emu/preload/cuda/Requests.cmake), so they may use only the types in emu/protocol/cuda.hpp.
//
// A handler gets a Call, whose `session` holds all CUDA objects of the calling process. It stores its results
// in the request. It fails the call with `require`, which throws, and whose default status is kInvalidValue.
// It never blocks: to wait for GPU work it passes Call::wait a gpu::Marker, which is reached when that work
// has completed. A null marker counts as reached.
#pragma once

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {

// One request while it is being served.
struct Call {
  // Fails the call if there is no such context, or if a kernel has faulted in it.
  Context& context(Handle handle = requests::kCurrentContext) const;
  // Also accepts the handles of the legacy and the per-thread default stream.
  Stream& stream(Handle handle) const;
  // Delays the reply until the marker has been reached and `then` has run.
  void wait(gpu::Marker marker, std::function<void()> then = {});
  // Delays the reply in the same way, and then fails the call if a kernel has faulted in the context.
  void synchronize(const Context& context, gpu::Marker marker);
  // Fails the call with kNotReady unless the work is complete. The failure takes a little simulated time, so
  // that a loop of queries lets the clock advance.
  void answer_query(bool is_complete);

  Session& session;
  Message message;
  Outcome outcome{};
  Status status = Status::kSuccess;
  std::function<void()> after_wait{};
};

// What the dispatcher must know about a request before it calls the handler.
enum HandlerFlag : std::uint8_t {
  kUnsafeDuringCapture = 1,  // See cuThreadExchangeStreamCaptureMode.
  kMayFreeMemory = 2,        // See may_free_memory in driver.hpp.
  kAllowedBeforeInit = 4,    // The request may come before cuInit.
};

// One row of the dispatch table.
struct Handler {
  std::uint64_t request_id;
  std::size_t request_bytes;
  unsigned flags;
  std::function<void(Call&, void* request)> serve;
};

// Makes the row for a handler. The type of its second parameter says which request it serves.
template <class Request>
Handler make_handler(void (*serve)(Call&, Request&), unsigned flags = 0) {
  return {.request_id = requests::request_id<Request>(),
          .request_bytes = sizeof(Request),
          .flags = flags,
          .serve = [serve](Call& call, void* request) { serve(call, *static_cast<Request*>(request)); }};
}

std::vector<Handler> capture_handlers();
std::vector<Handler> context_handlers();
std::vector<Handler> copy_handlers();
std::vector<Handler> device_handlers();
std::vector<Handler> event_handlers();
std::vector<Handler> graph_handlers();
std::vector<Handler> green_context_handlers();
std::vector<Handler> ipc_handlers();
std::vector<Handler> launch_handlers();
std::vector<Handler> library_handlers();
std::vector<Handler> memory_handlers();
std::vector<Handler> pool_handlers();
std::vector<Handler> stream_handlers();
std::vector<Handler> user_object_handlers();
std::vector<Handler> virtual_memory_handlers();

// From contexts.cpp.

// Adds a context, with its legacy default stream.
Context& add_context(Session& session, Context context);
// Finds a context even if a kernel has faulted in it. It creates a primary context that has been retained but
// does not exist yet.
Context& find_context(Session& session, Handle handle);
// The error that a kernel's fault has left in a context, or kSuccess.
Status fault_status(const ContextState& state);

// From green_contexts.cpp.

requests::ContextResources resources_of(const Context& context);

// From streams.cpp.

Stream& add_stream(Session& session, Handle context, bool is_blocking);
// The context in which an operation for that target runs.
Context& target_context(const Call& call, const Target& target);
// Sends an operation to its target. Returns a marker for its completion, or null if it became a graph node.
gpu::Marker submit(Call& call, Target& target, Operation operation);
// Runs an operation once `after` has been reached, and returns a marker for its completion. `work_queue` is
// the hardware queue of the operation's stream. Graph nodes have none.
gpu::Marker schedule(Session& session, Context& context, const Operation& operation, const gpu::Marker& after,
                     std::optional<std::size_t> work_queue = {});

// From capture.cpp.

// Fails the call and, as CUDA does when a call cannot be captured, invalidates the capture.
[[noreturn]] void fail_and_invalidate(Capture& capture, Status status);
// Fails a request that is marked kUnsafeDuringCapture, if an active capture forbids such calls.
void require_unsafe_calls_allowed(const Call& call);
// Fails the call, and invalidates the capture, if one has begun in a stream of the context.
void require_no_capture_in(Session& session, const Context& context);
// Fails if the legacy stream would have to wait for a stream that is being captured.
void require_legacy_stream_usable(Session& session, const Stream& legacy_stream);
// Adds an operation to the graph into which the stream is being captured.
void capture_operation(Session& session, Stream& stream, Operation operation);
// Serves cuStreamWaitEvent when the stream or the event belongs to a capture.
void capture_event_wait(Stream& stream, const Event& event);

// From graphs.cpp.

Graph& find_graph(Session& session, Handle graph);
Handle add_node(Session& session, Handle graph, Node node, const std::vector<Handle>& dependencies);
void replace_node(Session& session, const Target& target, Node node);
// Returns a node's index in Graph::nodes, or fails the call if the node is not in that graph.
std::size_t node_index(Session& session, Handle graph, Handle node);
// Like `schedule`, for all nodes of a graph.
gpu::Marker schedule_graph(Session& session, const Graph& graph, const gpu::Marker& after);

// From libraries.cpp.

// A kernel that is ready to be launched in one context.
struct LoadedKernel {
  std::shared_ptr<gpu::LoadedKernel> program;
  KernelSettings& settings;
};
// Loads the kernel's library into the context, unless it is there already.
LoadedKernel load_kernel(Session& session, Handle kernel, Context& context);
void remove_library(Session& session, Handle library);

// From pools.cpp.

// Whether a mapping is from a pool and has not been passed to cuMemFreeAsync yet.
bool is_live_pool_allocation(const gpu::Mapping& mapping);
// Stops counting an allocation as a part of its pool.
void detach_from_pool(Session& session, gpu::Mapping& mapping);

// From virtual_memory.cpp.

// The values of CUmemAccess_flags.
inline constexpr std::uint32_t kNoAccess = 0;
inline constexpr std::uint32_t kReadAccess = 1;
inline constexpr std::uint32_t kReadWriteAccess = 3;

std::uint32_t access_flags_of(const memory::GpuPermissions& rights, const gpu::Gpu& gpu);
// Sets a device's rights to memory that is on the GPU `owner`, or on the host if `owner` is null.
void set_access_flags(Session& session, memory::GpuPermissions& rights, const gpu::Gpu* owner,
                      std::uint32_t device, std::uint32_t access_flags);

}  // namespace verbatim::cuda
