// The types that all CUDA requests share. Verbatim's replacement for libcuda (emu/preload/cuda/) turns each
// CUDA call into a request, which the simulator serves (emu/cuda/).
//
// A request is one struct, defined beside its handler in emu/cuda/. The simulator reads the struct from the
// process's memory, and writes it back with the results in the fields marked "out". No field is a bool or an
// enum, because a process may put any bits there.
#pragma once

#include <array>
#include <cstdint>
#include <typeinfo>

#include "emu/protocol/uuid.hpp"

namespace verbatim::protocol::cuda {

// The number that identifies a type of request in a message. It is a hash of the type's name, so the
// simulator and the libraries of one build agree on it.
template <class Request>
std::uint64_t request_id() {
  return typeid(Request).hash_code();
}

// The result of a request. cudaError_t and CUresult both use these values.
enum Status : std::int32_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoKernelImage = 209,
  kUnsupportedLimit = 215,
  kPeerAccessUnsupported = 217,
  kInvalidPtx = 218,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kPeerAccessAlreadyEnabled = 704,
  kPeerAccessNotEnabled = 705,
  kContextDestroyed = 709,
  kAssertion = 710,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kLaunchFailure = 719,
  kCooperativeLaunchTooLarge = 720,
  kNotPermitted = 800,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureMerge = 902,
  kCaptureUnmatched = 903,
  kCaptureUnjoined = 904,
  kCaptureIsolation = 905,
  kCaptureImplicit = 906,
  kCapturedEvent = 907,
  kCaptureWrongThread = 908,
  kGraphUpdateFailure = 910,
  kInvalidClusterSize = 912,
};

// Names a context, stream, event or other object. The program sees the number as an opaque pointer.
using Handle = std::uint64_t;
// An address in the process.
using Address = std::uint64_t;
// Zero is false, and any other value is true.
using Flag = std::uint32_t;
constexpr Flag to_flag(bool value) { return value ? 1 : 0; }

// A range in the process's memory. The size counts bytes, or handles if the range is a list of handles. When
// the simulator fills in a list, it stores as many handles as fit and sets the size to the number that exist.
struct Span {
  Address address;
  std::uint64_t size;
};

// The most GPUs that a host can have. It equals machine::kMaxDevicesPerHost.
inline constexpr std::size_t kMaxDevices = 16;

// The low byte of a context's handle is the ordinal of its device. `number` tells the contexts of one device
// apart, and is 1 for the primary context.
constexpr Handle context_handle(std::uint32_t device, std::uint64_t number) { return number << 8 | device; }
constexpr std::uint32_t device_of(Handle context) { return context & 0xff; }
constexpr Handle primary_context(std::uint32_t device) { return context_handle(device, 1); }

// In a request that names a context, this handle means the calling thread's current context.
inline constexpr Handle kCurrentContext = 0;

inline constexpr Handle kLegacyStream = 1;     // CU_STREAM_LEGACY
inline constexpr Handle kPerThreadStream = 2;  // CU_STREAM_PER_THREAD

// The range of stream priorities. As in CUDA, a lower number is more urgent.
inline constexpr std::int32_t kLowestPriority = 0;
inline constexpr std::int32_t kHighestPriority = -5;

// The sizes and addresses of cuMemCreate and cuMemMap are multiples of this many bytes.
inline constexpr std::uint64_t kAllocationGranularity = 2 << 20;

// Values of CUstreamCaptureMode. Every request comes with the mode of the calling thread.
inline constexpr std::uint32_t kGlobalCaptureMode = 0;
inline constexpr std::uint32_t kRelaxedCaptureMode = 2;

// Where an operation, such as a copy or a kernel launch, goes. There are three cases:
// - `stream` is set: the operation goes into that stream.
// - `graph` is set: the operation becomes a new node after `dependencies`, and `node` receives its handle.
// - Neither is set: the operation replaces that of `node`, in `executable` if that is set.
struct Target {
  bool is_stream() const { return stream != 0; }
  bool is_new_node() const { return !is_stream() && graph != 0; }

  Handle stream;
  Handle graph;
  Span dependencies;
  Handle node;
  Handle executable;
};

// The part of a CUmemAllocationProp that the simulator keeps.
struct AllocationProperties {
  static constexpr std::uint32_t kOnDevice = 1;  // CU_MEM_LOCATION_TYPE_DEVICE

  std::uint32_t location_type;  // A CUmemLocationType.
  std::int32_t location_id;
  std::uint32_t handle_types;  // A mask of CUmemAllocationHandleType.
  Flag is_rdma_capable;
};

// The part of a GPU that a context may use.
struct ContextResources {
  using MultiprocessorMask = std::array<std::uint64_t, 3>;  // One bit for each multiprocessor.

  MultiprocessorMask multiprocessors;
  // One bit for each hardware work queue, through which streams feed the GPU (see
  // CUDA_DEVICE_MAX_CONNECTIONS). If this mask and the count below are both zero, the context uses all work
  // queues.
  std::uint32_t work_queue_mask;
  // For CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED: the simulator chooses this many work queues for the context,
  // and shares them with as few other contexts of that scope as possible.
  std::uint32_t balanced_queue_count;
};

// A call of one of the program's functions, which a stream or a graph makes on the host.
struct HostFunction {
  Address function;
  Address user_data;
  // A callback of cuStreamAddCallback receives the next two fields before its user data.
  Flag is_stream_callback;
  Handle stream;
  std::int32_t status;
};

}  // namespace verbatim::protocol::cuda
