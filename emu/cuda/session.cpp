#include "emu/cuda/session.hpp"

#include <algorithm>

namespace verbatim::cuda {
namespace {

// The largest text or list that a process may pass in one request. The limit is arbitrary. It keeps a wrong
// size from exhausting the simulator's memory.
constexpr std::uint64_t kMaxArgumentBytes = std::uint64_t{1} << 30;

}  // namespace

// The callbacks that wait for GPU work or for a host function may hold memory and user objects, whose release
// uses this session. So they are disposed of before the other members: destroying the contexts ends the GPU
// work, and the loop marks each queued host function as returned without calling it.
// NOLINTNEXTLINE(bugprone-exception-escape): start_next throws only if the queue is empty
Session::~Session() {
  contexts.clear();
  while (gpu::is_reached(host_functions.mark_running_function_returned())) host_functions.start_next();
}

Device& Session::device(std::uint64_t ordinal) {
  require(ordinal < devices.size(), Status::kInvalidDevice);
  return devices[ordinal];
}

std::int32_t Session::ordinal_of(const gpu::Gpu& gpu) const {
  const auto found = std::ranges::find(devices, &gpu, &Device::gpu);
  return found != devices.end() ? static_cast<std::int32_t>(found - devices.begin()) : -1;
}

std::string Session::read_text(const Span& text) const {
  require(text.size <= kMaxArgumentBytes && client.space().is_accessible(text.address, text.size));
  std::string result(text.size, '\0');
  require(client.space().read(text.address, std::as_writable_bytes(std::span(result))));
  return result;
}

std::vector<Handle> Session::read_handles(const Span& list) const {
  require(list.size <= kMaxArgumentBytes / sizeof(Handle));
  require(list.size == 0 || client.space().is_accessible(list.address, list.size * sizeof(Handle)));
  std::vector<Handle> handles(list.size);
  require(client.space().read(list.address, std::as_writable_bytes(std::span(handles))));
  return handles;
}

void Session::write_handles(Span& list, std::span<const Handle> handles) const {
  const std::span<const Handle> fitting = handles.first(std::min(list.size, handles.size()));
  require(client.space().write(list.address, std::as_bytes(fitting)));
  list.size = handles.size();
}

}  // namespace verbatim::cuda
