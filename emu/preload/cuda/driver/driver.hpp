// The stand-in for libcuda. Each family of its API has a file. It keeps only what belongs to a thread, such
// as the current context; the simulator keeps the rest.
//
// It is built with __CUDA_API_VERSION_INTERNAL, under which cuda.h declares every version of a function by
// its own name.
#pragma once

#include <cuda.h>

#include "emu/preload/cuda/requests.hpp"
#include "emu/preload/cuda/symbols.hpp"

// For the runtime, whose binaries' device code is not to be read. The arguments are those of LoadBinary.
VERBATIM_EXPORT CUresult verbatim_load_binary(CUlibrary* library, const char* description, std::size_t size,
                                              std::uint64_t registration);

#if CUDA_VERSION < 13000
extern "C" CUresult cuCtxSynchronize_v2(CUcontext context);
#endif

// An older version of a function that takes the same arguments.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares that name
#define VERBATIM_SAME_AS(older, newer) decltype(newer) older __attribute__((alias(#newer)))

namespace verbatim::preload::driver {

using cuda::Handle;

// 0 if there is none.
Handle current_context();
void forget_context(Handle context);
std::uint32_t& capture_mode();

// Fails unless the driver is initialized and has that device.
CUresult check_device(CUdevice device);
int device_count();
// Only of a device that there is.
const cuda::GpuProperties& properties_of(CUdevice device);
std::uint32_t index_in_host(CUdevice device);

CUresult send_bytes(std::uint64_t id, void* message, int* descriptor);

// A descriptor that comes with the reply is stored in `descriptor`.
template <class Request>
CUresult send(Request&& message, int* descriptor = nullptr) {
  return send_bytes(cuda::id_of<std::remove_cvref_t<Request>>(), &message, descriptor);
}

// Stores a result, if `status` is a success.
template <class T, class Value>
CUresult give(T* result, Value value, CUresult status = CUDA_SUCCESS) {
  if (status != CUDA_SUCCESS) return status;
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *result = as<T>(value);
  return CUDA_SUCCESS;
}

// The same for a result that the caller need not ask for.
template <class T, class Value>
void offer(T* result, Value value) {
  if (result != nullptr) *result = as<T>(value);
}

// Sends a request, and stores one field of what comes back.
template <class T, class Request, class Field>
CUresult fetch(T* result, Request message, Field Request::*field) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = send(message);
  return give(result, message.*field, status);
}

inline CUresult refuse(const char* what) { return static_cast<CUresult>(ask(cuda::Refuse{span_of(what)})); }
constexpr cuda::Flag flag(bool value) { return value ? 1 : 0; }

inline Handle handle_of(CUstream stream) {
  if (stream != nullptr) return word(stream);
  return *verbatim_per_thread_default() ? cuda::kPerThreadStream : cuda::kLegacyStream;
}
inline cuda::Target into(CUstream stream) { return {.stream = handle_of(stream)}; }
inline cuda::Target into(CUgraph graph, const CUgraphNode* dependencies, std::size_t count) {
  return {.graph = graph != nullptr ? word(graph) : UINT64_MAX, .dependencies = {word(dependencies), count}};
}
// With no executable, in the node's graph itself.
inline cuda::Target in_place_of(CUgraphNode node, CUgraphExec executable = nullptr) {
  return {.node = word(node), .executable = word(executable)};
}

// Sends an operation whose target is a graph.
template <class Request>
CUresult add_node(CUgraphNode* node, Request message) {
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = send(message);
  return give(node, message.target.node, status);
}

// Addresses that nothing else in the process gets, and at which a native access faults. Null if there are
// none.
void* reserve_addresses(std::size_t size, std::size_t alignment, void* wish = nullptr);
// Closes the file.
CUresult map_file(void* address, std::size_t size, int file);

// Starts the thread that calls host functions, unless it runs already.
CUresult start_host_function_thread();

}  // namespace verbatim::preload::driver
