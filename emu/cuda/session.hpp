// The state of one process, and what the handlers of its requests share. Each family of requests has a file,
// which ends in its rows of the table.
#pragma once

#include <span>
#include <unordered_map>

#include "emu/cuda/driver.hpp"
#include "emu/cuda/host_functions.hpp"
#include "emu/cuda/objects.hpp"

namespace verbatim::cuda {

// What all processes of a run share.
struct Shared {
  template <class T>
  struct Export {
    std::weak_ptr<T> object;
    std::uint32_t host;
    pid_t exporter;
  };
  // The process has the other end of a pipe, so its memory is held until every copy of that is closed.
  struct Shareable {
    Descriptor pipe;
    std::uint32_t host;
    Allocation allocation;
  };

  void drop_closed_shareables();

  machine::Cluster& cluster;
  gpu::ptx::Cache ptx{};
  std::uint64_t names = 0;
  std::map<std::uint64_t, Export<gpu::PhysicalMemory>> memories{};
  std::map<std::uint64_t, Export<Event>> events{};
  std::map<std::uint64_t, Shareable> shareables{};  // by the pipe's inode
};

// Members are destroyed from the last, and each may still use those before it.
struct Session {
  Session(Shared& all, Client& process)
      : shared(all), client(process), host_functions(all.cluster.scheduler()) {}
  ~Session();

  Handle new_handle() { return ++handles; }
  const machine::HostSpec& host() const { return shared.cluster.host(); }
  Time now() const { return shared.cluster.scheduler().now(); }
  Device& device(std::uint64_t ordinal);
  // -1 if the process does not see that GPU.
  std::int32_t ordinal_of(const gpu::Gpu& gpu) const;
  // These two refuse with the error that a fault has left.
  Context& context(Handle handle);
  void require_no_fault(Handle handle) { context(handle); }

  std::string read_text(const request::Span& text) const;
  std::vector<Handle> read_list(const request::Span& list) const;
  void write_list(request::Span& list, std::span<const Handle> values) const;

  Shared& shared;
  Client& client;
  Handle handles = 0x100;  // CUDA gives some small numbers a meaning
  std::uint32_t work_queues = 0;
  std::vector<Device> devices;  // by ordinal
  std::string output;
  HostFunctions host_functions;
  std::map<Handle, Pool> pools;
  std::optional<gpu::VirtualMemory> memory;  // from its initialization on
  std::map<Handle, Allocation> allocations;
  std::map<std::filesystem::path, std::shared_ptr<const gpu::ptx::Library>> binaries;
  std::map<Handle, Library> libraries;
  std::unordered_map<Handle, KernelHandle> kernels;
  std::map<Handle, std::weak_ptr<void>> user_objects;
  std::map<Handle, std::pair<std::shared_ptr<void>, std::int64_t>> user_references;  // the program's, counted
  std::unordered_map<Handle, std::shared_ptr<Event>> events;
  std::map<Handle, Graph> graphs;
  std::map<Handle, Executable> executables;
  std::unordered_map<Handle, Stream> streams;
  std::vector<std::shared_ptr<Capture>> captures;  // under way
  std::map<Handle, Context> contexts;
};

// One request as it is served.
struct Caller {
  // With 0, the current one.
  Context& context(Handle handle = 0) const;
  Stream& stream(Handle handle) const;
  // The reply comes when the marker has been reached, and `then` has run.
  void wait(gpu::Marker marker, std::function<void()> then = {});
  // The same, but it then fails if a fault has ended that context's work.
  void wait_in(const Context& context, gpu::Marker marker);
  // Fails with kNotReady unless the work is done.
  void poll(bool done);

  Session& session;
  Message message;
  Outcome outcome{};
  request::Status status = request::kSuccess;
  std::function<void()> continuation{};
};

// What the dispatcher must know of a request.
enum Trait : std::uint8_t {
  kUnsafeInCapture = 1,  // see cuThreadExchangeStreamCaptureMode
  kTearsDown = 2,
  kNeedsNoDevice = 4,
};

struct Handler {
  std::uint64_t id;
  std::size_t size;
  unsigned traits;
  std::function<void(Caller&, void*)> serve;
};

template <class Request>
Handler handler(void (*serve)(Caller&, Request&), unsigned traits = 0) {
  return {request::id_of<Request>(), sizeof(Request), traits,
          [serve](Caller& caller, void* data) { serve(caller, *static_cast<Request*>(data)); }};
}

std::vector<Handler> capture_handlers();
std::vector<Handler> context_handlers();
std::vector<Handler> copy_handlers();
std::vector<Handler> device_handlers();
std::vector<Handler> event_handlers();
std::vector<Handler> graph_handlers();
std::vector<Handler> ipc_handlers();
std::vector<Handler> launch_handlers();
std::vector<Handler> library_handlers();
std::vector<Handler> memory_handlers();
std::vector<Handler> pool_handlers();
std::vector<Handler> stream_handlers();
std::vector<Handler> virtual_memory_handlers();

// contexts.cpp
request::Status status_of(const ContextState& state);

// streams.cpp
Stream& add_stream(Session& session, Handle context, bool blocking);
// The context in which an operation for that target runs.
Context& context_of(const Caller& caller, const request::Target& target);
// Null unless the operation has gone into a stream that runs it.
gpu::Marker submit(Caller& caller, request::Target& target, Operation operation);
gpu::Marker start(Session& session, Context& context, const Operation& operation, const gpu::Marker& after,
                  std::optional<std::size_t> work_queue = {});

// capture.cpp
void require_safe_during_capture(const Caller& caller);
// A call that cannot be captured also spoils the capture.
[[noreturn]] void refuse_in(Capture& capture, request::Status status);
void require_no_capture_in(Session& session, const Context& context);
void require_legacy_stream_usable(Session& session, const Stream& legacy);
void capture_operation(Session& session, Stream& stream, Operation operation);
void capture_wait(Stream& stream, const Event& event);

// graphs.cpp
Handle add_node(Session& session, Handle graph, Node node, const std::vector<Handle>& dependencies);
void replace_node(Session& session, const request::Target& target, Node node);
std::size_t index_of_node(Session& session, Handle graph, Handle node);
gpu::Marker start_graph(Session& session, const Graph& graph, const gpu::Marker& after);

// libraries.cpp
struct LoadedKernel {
  std::shared_ptr<gpu::Program> program;
  KernelSettings& settings;
};
LoadedKernel load_kernel(Session& session, Handle kernel, Context& context);
void unload_library(Session& session, Handle library);

// pools.cpp
void leave_pool(Session& session, gpu::Mapping& mapping);

// virtual_memory.cpp
// As a CUmemAccess_flags.
std::uint32_t access_of(const memory::Rights& rights, const gpu::Gpu& gpu);
void grant(Session& session, memory::Rights& rights, const gpu::Gpu* owner, std::uint32_t device,
           std::uint32_t access);

}  // namespace verbatim::cuda
