// Memory and events that the processes of one host share through cuIpc handles. A handle carries an export
// id, which is unique within the run.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct ExportMemory {
  Address address;
  std::uint64_t export_id;  // out
};
struct ImportMemory {
  std::uint64_t export_id;
  Address address;  // out
};
struct CloseImportedMemory {
  Address address;
};
struct ExportEvent {
  Handle event;
  std::uint64_t export_id;  // out
};
struct ImportEvent {
  std::uint64_t export_id;
  Handle event;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Exporting an object again returns the same id.
template <class Object>
std::uint64_t export_object(Session& session, IpcExports<Object>& exports,
                            const std::shared_ptr<Object>& object) {
  std::erase_if(exports, [](const auto& entry) { return entry.second.object.expired(); });
  for (const auto& [id, exported] : exports) {
    if (exported.object.lock() == object) return id;
  }
  const std::uint64_t id = ++session.shared.last_export_id;
  exports[id] = {.object = object, .host = session.client.host(), .exporter = session.client.space().pid()};
  return id;
}

template <class Object>
std::shared_ptr<Object> import_object(Session& session, IpcExports<Object>& exports, std::uint64_t id) {
  // An id that was never given out is an invalid value, whereas that of a freed object is an invalid handle.
  require(id >= 1 && id <= session.shared.last_export_id);
  const IpcExport<Object>& exported = find_or_fail(exports, id);
  require(!exported.object.expired() && exported.host == session.client.host(), Status::kInvalidHandle);
  // As in CUDA, a process cannot open its own handle.
  require(exported.exporter != session.client.space().pid(), Status::kInvalidContext);
  return exported.object.lock();
}

// Any address inside an allocation exports the whole allocation.
void export_memory(Call& call, requests::ExportMemory& request) {
  const gpu::Mapping* mapping = call.session.memory->find(request.address);
  require(mapping != nullptr && mapping->kind == gpu::Mapping::Kind::kDevice);
  request.export_id = export_object(call.session, call.session.shared.exported_memory, mapping->memory);
}

// Importing the same memory again in one context returns the same address, and needs one more close.
void import_memory(Call& call, requests::ImportMemory& request) {
  Session& session = call.session;
  ContextState& state = *call.context().state;
  const std::shared_ptr<gpu::PhysicalMemory> memory =
      import_object(session, session.shared.exported_memory, request.export_id);
  require(memory->gpu() == &state.gpu.gpu() || session.host_spec().peer_access,
          Status::kPeerAccessUnsupported);
  gpu::Mapping* mapping = nullptr;
  for (auto& [address, existing] : session.memory->mappings()) {
    if (existing.memory == memory && existing.context_id == state.handle) mapping = &existing;
  }
  if (mapping == nullptr)
    mapping = session.memory->map_in_heap(memory, gpu::Mapping::Kind::kImported, state.handle);
  require(mapping != nullptr, Status::kOutOfMemory);
  ++mapping->open_count;
  // Opening the handle enables access to the GPU that owns the memory, as CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
  // does.
  state.gpu.enabled_peers().insert(memory->gpu()->id());
  request.address = mapping->address;
}

void close_imported_memory(Call& call, requests::CloseImportedMemory& request) {
  gpu::Mapping* mapping = call.session.memory->find(request.address);
  require(mapping != nullptr && mapping->address == request.address && mapping->open_count > 0);
  --mapping->open_count;
  if (mapping->open_count == 0) call.session.memory->free(request.address);
}

void export_event(Call& call, requests::ExportEvent& request) {
  const std::shared_ptr<Event>& event = find_or_fail(call.session.events, request.event);
  require(event->is_interprocess, Status::kInvalidHandle);
  request.export_id = export_object(call.session, call.session.shared.exported_events, event);
}

void import_event(Call& call, requests::ImportEvent& request) {
  Session& session = call.session;
  session.require_no_fault(call.message.context);
  std::shared_ptr<Event> event = import_object(session, session.shared.exported_events, request.export_id);
  request.event = session.new_handle();
  session.events[request.event] = std::move(event);
}

}  // namespace

std::vector<Handler> ipc_handlers() {
  return {
      make_handler(export_memory), make_handler(import_memory), make_handler(close_imported_memory),
      make_handler(export_event),  make_handler(import_event),
  };
}

}  // namespace verbatim::cuda
