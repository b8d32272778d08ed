// CUDA libraries and modules, and the kernels and variables in them. Their code is either what the CUDA
// runtime registers for a binary, or PTX that the program passes as text.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

// Loads the device code of one object file in a binary. Its PTX is looked for when it is first needed.
struct LoadBinary {
  // Null-terminated strings: the binary's path, its build id, and the name of each registered symbol.
  Span description;
  Address registration;  // See PtxRecord in embedded_ptx.hpp.
  Handle library;        // out
};
struct LoadPtx {
  Span name;  // What messages call this PTX.
  Span text;
  Flag is_module;  // A module belongs to the current context.
  Span error_log;  // out
  Handle library;  // out
};
struct UnloadLibrary {
  Handle library;
};
struct FindKernel {
  Handle library;
  Span name;
  Handle kernel;  // out
};
// Turns a CUkernel into the CUfunction for the current context.
struct GetKernelFunction {
  Handle kernel;
  Handle function;  // out
};
struct FindVariable {
  Handle library;
  Span name;
  Span variable;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// The object files of one binary are linked with each other, so all of them share one set of PTX modules.
const std::shared_ptr<const gpu::ptx::Library>& find_ptx(Session& session, Library& library) {
  if (library.ptx) return library.ptx;
  const gpu::ptx::Binary& binary = library.binary;
  std::shared_ptr<const gpu::ptx::Library>& cached = session.ptx_by_binary[binary.path / binary.build_id];
  if (!cached)
    cached = std::make_shared<gpu::ptx::Library>(session.shared.ptx_cache, binary,
                                                 session.client.ptx_folders_for(binary.path));
  library.ptx = cached;
  return library.ptx;
}

// Looks up a kernel or a variable by name. It also warns the user if the PTX that defines it seems to be out
// of date.
gpu::ptx::Definition find_definition(Session& session, Library& library, const Span& name_text) {
  const std::string name = session.read_text(name_text);
  const gpu::ptx::Library& ptx = *find_ptx(session, library);
  // A program may probe its own PTX for any name, so a missing one only fails the call. But a name that a
  // binary has registered must exist, and `find` reports it to the user if it does not.
  const bool is_from_binary = !library.binary.path.empty();
  require(ptx.defines(name) || is_from_binary, Status::kNotFound);
  const gpu::ptx::Definition definition = ptx.find(name, library.registration);
  require(definition.module != nullptr, Status::kNotFound);
  if (const std::string warning = ptx.staleness_warning(*definition.module); !warning.empty())
    session.client.report(Problem::kWarning, warning);
  return definition;
}

LoadedLibrary& load_into_context(Session& session, Library& library, ContextState& state) {
  // A module can be used only in its own context, whereas a library, which has none, can be used in any.
  require(library.module_context == 0 || library.module_context == state.handle, Status::kInvalidHandle);
  LoadedLibrary& loaded = state.libraries[find_ptx(session, library).get()];
  if (!loaded.loader)
    loaded.loader =
        std::make_shared<gpu::Loader>(library.ptx, *session.memory, state.gpu.gpu(), state.handle);
  return loaded;
}

// The same kernel in the same context always gets the same handle.
Handle handle_for(Session& session, const KernelReference& kernel) {
  Handle& handle = session.libraries.at(kernel.library).kernels[{kernel.definition.function, kernel.context}];
  if (handle == 0) {
    handle = session.new_handle();
    session.kernels[handle] = kernel;
  }
  return handle;
}

void load_binary(Call& call, requests::LoadBinary& request) {
  std::istringstream description(call.session.read_text(request.description));
  Library library{.registration = {request.registration, {}}};
  std::string path;
  require(std::getline(description, path, '\0') && !path.empty() &&
          std::getline(description, library.binary.build_id, '\0'));
  library.binary.path = path;
  for (std::string name; std::getline(description, name, '\0');) library.registration.names.push_back(name);
  request.library = call.session.new_handle();
  call.session.libraries[request.library] = std::move(library);
}

void write_error_log(Session& session, Span& log, const std::string& message) {
  if (log.size == 0) return;
  const std::string text = message.substr(0, log.size - 1) + '\0';
  require(session.client.space().write(log.address, std::as_bytes(std::span(text))));
  log.size = text.size();
}

void load_ptx(Call& call, requests::LoadPtx& request) {
  Session& session = call.session;
  Library library{.module_context = request.is_module != 0 ? call.context().state->handle : 0};
  try {
    library.ptx = std::make_shared<gpu::ptx::Library>(
        session.shared.ptx_cache.load_text(session.read_text(request.name), session.read_text(request.text)));
  } catch (const gpu::ptx::Error& error) {
    // This is only a warning, because a program may try PTX that it expects to be refused.
    session.client.report(Problem::kWarning, fmt::format("the program's PTX was refused: {}", error.what()));
    write_error_log(session, request.error_log, error.what());
    throw CallError{Status::kInvalidPtx};
  }
  request.library = session.new_handle();
  session.libraries[request.library] = std::move(library);
}

void unload_library(Call& call, requests::UnloadLibrary& request) {
  remove_library(call.session, request.library);
}

void find_kernel(Call& call, requests::FindKernel& request) {
  Library& library = find_or_fail(call.session.libraries, request.library);
  const gpu::ptx::Definition definition = find_definition(call.session, library, request.name);
  require(definition.function != nullptr && definition.function->is_kernel, Status::kNotFound);
  request.kernel = handle_for(call.session, {request.library, definition, library.module_context});
}

void get_kernel_function(Call& call, requests::GetKernelFunction& request) {
  KernelReference kernel = find_or_fail(call.session.kernels, request.kernel);
  kernel.context = call.context().state->handle;
  request.function = handle_for(call.session, kernel);
}

void find_variable(Call& call, requests::FindVariable& request) {
  Library& library = find_or_fail(call.session.libraries, request.library);
  ContextState& state = *call.context().state;
  const gpu::ptx::Definition definition = find_definition(call.session, library, request.name);
  require(definition.variable != nullptr && definition.variable->space != "shared", Status::kNotFound);
  const Address address = load_into_context(call.session, library, state).loader->address_of(definition);
  request.variable = {address, definition.variable->size};
}

}  // namespace

LoadedKernel load_kernel(Session& session, Handle kernel, Context& context) {
  const KernelReference& reference = find_or_fail(session.kernels, kernel);
  require(reference.context == 0 || reference.context == context.state->handle, Status::kInvalidHandle);
  LoadedLibrary& loaded = load_into_context(session, session.libraries.at(reference.library), *context.state);
  return {.program = loaded.loader->load_kernel(reference.definition),
          .settings = loaded.kernel_settings[reference.definition.function]};
}

// Running kernels and graphs keep the library's code and variables alive for as long as they need them.
void remove_library(Session& session, Handle library) {
  const Library& removed = find_or_fail(session.libraries, library);
  for (const auto& [key, kernel] : removed.kernels) session.kernels.erase(kernel);
  const std::shared_ptr<const gpu::ptx::Library> ptx = removed.ptx;
  session.libraries.erase(library);
  const bool is_ptx_still_used =
      std::ranges::any_of(session.libraries, [&](const auto& entry) { return entry.second.ptx == ptx; });
  if (is_ptx_still_used) return;
  std::erase_if(session.ptx_by_binary, [&](const auto& entry) { return entry.second == ptx; });
  for (auto& [handle, context] : session.contexts) context.state->libraries.erase(ptx.get());
}

std::vector<Handler> library_handlers() {
  return {
      make_handler(load_binary),         make_handler(load_ptx),
      make_handler(unload_library),      make_handler(find_kernel),
      make_handler(get_kernel_function), make_handler(find_variable),
  };
}

}  // namespace verbatim::cuda
