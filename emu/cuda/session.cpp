#include "emu/cuda/session.hpp"

#include <algorithm>

namespace verbatim::cuda {
namespace {

// The largest text or list that a process may pass in one request.
constexpr std::uint64_t kMaxArgumentBytes = std::uint64_t{1} << 30;

}  // namespace

// All GPU work and host functions are ended first, because their waiters may hold memory and user objects.
// NOLINTNEXTLINE(bugprone-exception-escape): start_next throws only if the queue is empty
Session::~Session() {
  contexts.clear();
  while (gpu::reached(host_functions.finish_running())) host_functions.start_next();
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
  require(text.size <= kMaxArgumentBytes && client.space().reachable(text.address, text.size));
  std::string result(text.size, '\0');
  require(client.space().read(text.address, std::as_writable_bytes(std::span(result))));
  return result;
}

std::vector<Handle> Session::read_handles(const Span& list) const {
  require(list.size <= kMaxArgumentBytes / sizeof(Handle));
  require(list.size == 0 || client.space().reachable(list.address, list.size * sizeof(Handle)));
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
