// What the files of Verbatim's replacement for libcuda share. Each family of the driver API has one file,
// whose functions check their arguments and send a request to the simulator. The library keeps only
// per-thread state, such as the current context; the simulator keeps the rest (emu/cuda/).
//
// The library is built with __CUDA_API_VERSION_INTERNAL, under which cuda.h declares every version of a
// function by its own name, such as cuMemAlloc_v2.
#pragma once

#include <cuda.h>

#include "emu/preload/cuda/requests.hpp"
#include "emu/preload/cuda/symbols.hpp"

// The replacement for libcudart calls this instead of cuLibraryLoadData, because Verbatim never reads a
// binary's compiled device code. The arguments are the fields of cuda::LoadBinary.
VERBATIM_EXPORT CUresult verbatim_load_binary(CUlibrary* library, const char* description, std::size_t size,
                                              std::uint64_t registration);

#if CUDA_VERSION < 13000
// The replacement for libcudart calls this with every toolkit, but only CUDA 13 declares it.
extern "C" CUresult cuCtxSynchronize_v2(CUcontext context);
#endif

namespace verbatim::preload::driver {

using cuda::Handle;

// The calling thread's state.

// Returns 0 if the thread has no context.
Handle current_context();
// The thread's CUstreamCaptureMode.
std::uint32_t& capture_mode();

// Devices.

// Fails unless cuInit has succeeded.
CUresult check_initialized();
// Also fails unless the process has that device.
CUresult check_device(CUdevice device);
int device_count();
// These two require a device that check_device accepts.
const cuda::GpuProperties& properties_of(CUdevice device);
std::uint32_t index_in_host(CUdevice device);
inline std::uint32_t ordinal_of(CUdevice device) { return static_cast<std::uint32_t>(device); }

// Storing results.

// Stores a result if `status` is a success, and returns the call's status. A null `result` is an invalid
// value.
template <class Result, class Value>
CUresult set_result(Result* result, Value value, CUresult status = CUDA_SUCCESS) {
  if (status != CUDA_SUCCESS) return status;
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *result = cast_to<Result>(value);
  return CUDA_SUCCESS;
}

// Stores a result for which the caller may pass null.
template <class Result, class Value>
void set_optional_result(Result* result, Value value) {
  if (result != nullptr) *result = cast_to<Result>(value);
}

// Sending requests.

CUresult send_untyped_request(std::uint64_t request_id, void* request, int* descriptor);

// Sends a request and waits until the simulator has filled in its results. If the reply carries a file
// descriptor, it is stored in `descriptor`.
template <class Request>
CUresult send_request(Request&& request, int* descriptor = nullptr) {
  return send_untyped_request(cuda::request_id<std::remove_cvref_t<Request>>(), &request, descriptor);
}

// Sends a request, and stores one of its result fields in `result`.
template <class Result, class Request, class Field>
CUresult send_for_result(Result* result, Request request, Field Request::*field) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = send_request(request);
  return set_result(result, request.*field, status);
}

// Sends an operation whose target is a new graph node, and stores the node's handle.
template <class Request>
CUresult send_add_node(CUgraphNode* node, Request request) {
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = send_request(request);
  return set_result(node, request.target.node, status);
}

// Fails unless the thread has a valid context. A driver function that has no effect on the virtual GPU makes
// only this check.
inline CUresult check_current_context() { return send_request(cuda::DescribeContext{cuda::kCurrentContext}); }

// Tells the user that a feature is not implemented, and returns CUDA_ERROR_NOT_SUPPORTED.
inline CUresult report_unimplemented(const char* feature) {
  return static_cast<CUresult>(send_without_context(cuda::ReportUnimplemented{span_of(feature)}));
}

// The targets of operations. See cuda::Target.

// Resolves the null stream to one of the two default streams.
inline Handle stream_handle(CUstream stream) {
  if (stream != nullptr) return to_integer(stream);
  return *verbatim_per_thread_default() ? cuda::kPerThreadStream : cuda::kLegacyStream;
}
inline cuda::Target stream_target(CUstream stream) { return {.stream = stream_handle(stream)}; }
inline cuda::Target new_node_target(CUgraph graph, const CUgraphNode* dependencies, std::size_t count) {
  // A null graph must make the call fail. But a `graph` of 0 would mean that an existing node is replaced, so
  // a handle that no graph has is sent instead.
  return {.graph = graph != nullptr ? to_integer(graph) : UINT64_MAX,
          .dependencies = {to_integer(dependencies), count}};
}
// With a null executable graph, the node is changed in its own graph.
inline cuda::Target existing_node_target(CUgraphNode node, CUgraphExec executable) {
  return {.node = to_integer(node), .executable = to_integer(executable)};
}

// The process's address space.

// Reserves addresses that nothing else in the process will get, and at which a host access faults. Returns
// null on failure.
void* reserve_addresses(std::size_t size, std::size_t alignment = 1, void* preferred_address = nullptr);
// Maps a file over reserved addresses, and closes the file descriptor.
CUresult map_and_close(void* address, std::size_t size, int descriptor);

// Starts the thread that calls host functions, unless it is already running.
CUresult start_host_function_thread();

}  // namespace verbatim::preload::driver
