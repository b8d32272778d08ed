// Libraries and modules: the device code that a binary registers, and PTX that a program hands over as text.
#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// The object files of one binary link with each other, so they share its PTX.
const std::shared_ptr<const gpu::ptx::Library>& ptx_of(Session& session, Library& library) {
  if (library.ptx) return library.ptx;
  const gpu::ptx::Binary& binary = library.binary;
  std::shared_ptr<const gpu::ptx::Library>& known = session.binaries[binary.path / binary.build_id];
  if (!known)
    known = std::make_shared<gpu::ptx::Library>(session.shared.ptx, binary,
                                                session.client.ptx_folders_for(binary.path));
  return library.ptx = known;
}

gpu::ptx::Definition find_definition(Session& session, Library& library, const request::Span& text) {
  const std::string name = session.read_text(text);
  const gpu::ptx::Library& ptx = *ptx_of(session, library);
  // What a binary has registered must be there. Other names are the program's own guesses.
  require(ptx.defines(name) || !library.binary.path.empty(), request::kNotFound);
  const gpu::ptx::Definition definition = ptx.find(name, library.registration);
  require(definition.module != nullptr, request::kNotFound);
  if (const std::string warning = ptx.staleness(*definition.module); !warning.empty())
    session.client.report(Problem::kWarning, warning);
  return definition;
}

LoadedLibrary& load_into(Session& session, Library& library, ContextState& state) {
  require(library.context == 0 || library.context == state.handle, request::kInvalidHandle);
  LoadedLibrary& loaded = state.libraries[ptx_of(session, library).get()];
  if (!loaded.loader)
    loaded.loader =
        std::make_shared<gpu::Loader>(library.ptx, *session.memory, state.gpu.gpu(), state.handle);
  return loaded;
}

Handle kernel_handle(Session& session, const KernelHandle& kernel) {
  Handle& handle = session.libraries.at(kernel.library).kernels[{kernel.definition.function, kernel.context}];
  if (handle == 0) session.kernels[handle = session.new_handle()] = kernel;
  return handle;
}

void serve(Caller& caller, request::LoadBinary& call) {
  std::istringstream stream(caller.session.read_text(call.description));
  Library library{.registration = {call.registration, {}}};
  std::string path;
  require(std::getline(stream, path, '\0') && !path.empty() &&
          std::getline(stream, library.binary.build_id, '\0'));
  library.binary.path = path;
  for (std::string name; std::getline(stream, name, '\0');) library.registration.names.push_back(name);
  caller.session.libraries[call.library = caller.session.new_handle()] = std::move(library);
}

// A program may try PTX that it expects to be refused, so that is no error of the run's.
void serve(Caller& caller, request::LoadPtx& call) {
  Session& session = caller.session;
  Library library{.context = call.is_module != 0 ? caller.context().state->handle : 0};
  try {
    library.ptx = std::make_shared<gpu::ptx::Library>(
        session.shared.ptx.text(session.read_text(call.name), session.read_text(call.text)));
  } catch (const gpu::ptx::Error& error) {
    session.client.report(Problem::kWarning, fmt::format("the program's PTX was refused: {}", error.what()));
    if (call.error_log.size > 0) {
      const std::string log = std::string(error.what()).substr(0, call.error_log.size - 1) + '\0';
      require(session.client.space().write(call.error_log.address, std::as_bytes(std::span(log))));
      call.error_log.size = log.size();
    }
    throw Refusal{request::kInvalidPtx};
  }
  session.libraries[call.library = session.new_handle()] = std::move(library);
}

void serve(Caller& caller, request::UnloadLibrary& call) { unload_library(caller.session, call.library); }

void serve(Caller& caller, request::FindKernel& call) {
  Library& library = look_up(caller.session.libraries, call.library);
  const gpu::ptx::Definition definition = find_definition(caller.session, library, call.name);
  require(definition.function != nullptr && definition.function->kernel, request::kNotFound);
  call.kernel = kernel_handle(caller.session, {call.library, definition, library.context});
}

void serve(Caller& caller, request::BindKernel& call) {
  KernelHandle kernel = look_up(caller.session.kernels, call.kernel);
  kernel.context = caller.context().state->handle;
  call.kernel = kernel_handle(caller.session, kernel);
}

void serve(Caller& caller, request::FindVariable& call) {
  Library& library = look_up(caller.session.libraries, call.library);
  ContextState& state = *caller.context().state;
  const gpu::ptx::Definition definition = find_definition(caller.session, library, call.name);
  require(definition.variable != nullptr && definition.variable->space != "shared", request::kNotFound);
  call.variable = {load_into(caller.session, library, state).loader->address_of(definition),
                   definition.variable->size};
}

}  // namespace

LoadedKernel load_kernel(Session& session, Handle kernel, Context& context) {
  const KernelHandle& handle = look_up(session.kernels, kernel);
  require(handle.context == 0 || handle.context == context.state->handle, request::kInvalidHandle);
  LoadedLibrary& loaded = load_into(session, session.libraries.at(handle.library), *context.state);
  return {loaded.loader->kernel(handle.definition), loaded.settings[handle.definition.function]};
}

// Kernels under way, and graphs, keep its code and variables for as long as they need them.
void unload_library(Session& session, Handle library) {
  const Library& known = look_up(session.libraries, library);
  for (const auto& [key, kernel] : known.kernels) session.kernels.erase(kernel);
  const std::shared_ptr<const gpu::ptx::Library> ptx = known.ptx;
  session.libraries.erase(library);
  if (std::ranges::any_of(session.libraries, [&](const auto& other) { return other.second.ptx == ptx; }))
    return;
  std::erase_if(session.binaries, [&](const auto& entry) { return entry.second == ptx; });
  for (auto& [handle, context] : session.contexts) context.state->libraries.erase(ptx.get());
}

std::vector<Handler> library_handlers() {
  return {
      handler<request::LoadBinary>(serve),    handler<request::LoadPtx>(serve),
      handler<request::UnloadLibrary>(serve), handler<request::FindKernel>(serve),
      handler<request::BindKernel>(serve),    handler<request::FindVariable>(serve),
  };
}

}  // namespace verbatim::cuda
