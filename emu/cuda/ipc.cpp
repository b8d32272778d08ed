// Memory and events that the processes of one host share through cuIpc handles.
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// An object keeps its name.
template <class T>
std::uint64_t export_object(Session& session, std::map<std::uint64_t, Shared::Export<T>>& table,
                            const std::shared_ptr<T>& object) {
  std::erase_if(table, [](const auto& entry) { return entry.second.object.expired(); });
  for (const auto& [name, known] : table) {
    if (known.object.lock() == object) return name;
  }
  table[++session.shared.names] = {object, session.client.host(), session.client.space().pid()};
  return session.shared.names;
}

template <class T>
std::shared_ptr<T> import_object(Session& session, std::map<std::uint64_t, Shared::Export<T>>& table,
                                 std::uint64_t name) {
  require(name - 1 < session.shared.names);
  const Shared::Export<T>& exported = look_up(table, name);
  require(!exported.object.expired() && exported.host == session.client.host(), request::kInvalidHandle);
  require(exported.exporter != session.client.space().pid(), request::kInvalidContext);
  return exported.object.lock();
}

// Any address in an allocation gives the handle of the whole.
void serve(Caller& caller, request::ExportMemory& call) {
  const gpu::Mapping* mapping = caller.session.memory->find(call.address);
  require(mapping != nullptr && mapping->kind == gpu::Mapping::Kind::kDevice);
  call.name = export_object(caller.session, caller.session.shared.memories, mapping->memory);
}

// Opening it again in one context gives the same address, and needs another close.
void serve(Caller& caller, request::ImportMemory& call) {
  Session& session = caller.session;
  ContextState& state = *caller.context().state;
  const std::shared_ptr<gpu::PhysicalMemory> memory =
      import_object(session, session.shared.memories, call.name);
  require(memory->gpu() == &state.gpu.gpu() || session.host().peer_access, request::kPeerAccessUnsupported);
  gpu::Mapping* mapping = nullptr;
  for (auto& [address, each] : session.memory->mappings()) {
    if (each.memory == memory && each.context == state.handle) mapping = &each;
  }
  if (mapping == nullptr)
    mapping = session.memory->map_in_heap(memory, gpu::Mapping::Kind::kImported, state.handle);
  require(mapping != nullptr, request::kOutOfMemory);
  ++mapping->opened;
  state.gpu.peers().insert(memory->gpu()->id());
  call.address = mapping->address;
}

void serve(Caller& caller, request::CloseImportedMemory& call) {
  gpu::Mapping* mapping = caller.session.memory->find(call.address);
  require(mapping != nullptr && mapping->address == call.address && mapping->opened > 0);
  if (--mapping->opened == 0) caller.session.memory->free(call.address);
}

void serve(Caller& caller, request::ExportEvent& call) {
  const std::shared_ptr<Event>& event = look_up(caller.session.events, call.event);
  require(event->interprocess, request::kInvalidHandle);
  call.name = export_object(caller.session, caller.session.shared.events, event);
}

void serve(Caller& caller, request::ImportEvent& call) {
  Session& session = caller.session;
  session.require_no_fault(caller.message.context);
  std::shared_ptr<Event> event = import_object(session, session.shared.events, call.name);
  session.events[call.event = session.new_handle()] = std::move(event);
}

}  // namespace

std::vector<Handler> ipc_handlers() {
  return {
      handler<request::ExportMemory>(serve),        handler<request::ImportMemory>(serve),
      handler<request::CloseImportedMemory>(serve), handler<request::ExportEvent>(serve),
      handler<request::ImportEvent>(serve),
  };
}

}  // namespace verbatim::cuda
