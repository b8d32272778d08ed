// What the stand-in for the CUDA driver asks of the simulator: one struct a request. The simulator reads it
// from the process's memory, and writes it back with the results, which are the fields marked "out". None is
// a bool or an enum, since a process may put any bits there.
#pragma once

#include <array>
#include <cstdint>
#include <typeinfo>

#include "emu/protocol/uuid.hpp"

namespace verbatim::protocol::cuda {

// How a request is named in a message.
template <class Request>
std::uint64_t id_of() {
  return typeid(Request).hash_code();
}

// The values that cudaError_t and CUresult share.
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

using Handle = std::uint64_t;
using Address = std::uint64_t;
using Flag = std::uint32_t;

// Bytes or elements in the process's memory.
struct Span {
  Address address;
  std::uint64_t size;
};

// A context's handle holds its device's ordinal.
constexpr Handle context_handle(std::uint32_t device, std::uint64_t number) { return number << 8 | device; }
constexpr std::uint32_t device_of(Handle context) { return context & 0xff; }
constexpr Handle primary_context(std::uint32_t device) { return context_handle(device, 1); }

inline constexpr Handle kLegacyStream = 1;
inline constexpr Handle kPerThreadStream = 2;
inline constexpr std::int32_t kGreatestPriority = -5;
inline constexpr std::uint64_t kGranularity = 2 << 20;  // of virtual memory

// Devices and the process.

struct GpuProperties {
  std::array<char, 64> name;
  Uuid uuid;
  std::uint64_t memory;
  std::uint64_t free_memory;
  std::int32_t compute_capability;
  std::int32_t multiprocessors;
  std::int32_t threads_per_multiprocessor;
  std::int32_t threads_per_block;
  std::int32_t shared_per_block;
  std::int32_t shared_per_multiprocessor;
  std::int32_t reserved_shared_per_block;
  std::int32_t clock_khz;
  std::int32_t pci_bus;
  // These are the host's.
  std::int32_t gpus;
  std::int32_t peer_access;
  std::int32_t dma_buf;
  std::int32_t nvlink_gbps;  // of one GPU, each way; 0 without NVLink
};

// It needs no Initialize.
struct DescribeGpu {
  std::uint32_t index;       // within the host
  GpuProperties properties;  // out
};
struct Initialize {
  Span heap;                              // addresses that the process keeps free for GPU memory
  Span visible_devices;                   // CUDA_VISIBLE_DEVICES, or null
  std::uint64_t connections;              // CUDA_DEVICE_MAX_CONNECTIONS
  std::uint32_t devices;                  // out
  std::array<std::uint32_t, 16> indexes;  // out: by ordinal
};
// Reports what is not implemented, and fails.
struct Refuse {
  Span what;
};
// Reports a mistake in how the program was built, and fails.
struct ReportBadBuild {
  Span message;
};
struct TakeOutput {
  Span buffer;  // out: its size is what kernels' printf has put there
};

// Contexts. A handle of 0 means the current one.

using MultiprocessorSet = std::array<std::uint64_t, 3>;
struct ContextResources {
  MultiprocessorSet multiprocessors;
  std::uint32_t work_queues;      // a set; all, if it is empty and none is balanced
  std::uint32_t balanced_queues;  // how many it shares with as few other balanced contexts as can be
};

struct RetainPrimary {
  std::uint32_t device;
};
struct ReleasePrimary {
  std::uint32_t device;
};
struct ResetPrimary {
  std::uint32_t device;
};
struct DescribePrimary {
  std::uint32_t device;
  std::uint32_t flags;  // out
  Flag active;          // out
};
struct CreateContext {
  std::uint32_t device;
  std::uint32_t flags;
  Handle context;  // out
};
struct CreateGreenContext {
  std::uint32_t device;
  ContextResources resources;
  Handle context;  // out
};
struct DestroyContext {
  Handle context;
};
struct DescribeContext {
  Handle context;
  std::uint64_t id;  // all out. A reset changes it
  std::uint32_t flags;
  Flag green;
  ContextResources resources;
};
struct SetContextFlags {
  Handle context;
  std::uint32_t flags;
};
struct AccessLimit {
  std::uint32_t limit;  // a CUlimit
  Flag sets;
  std::uint64_t value;  // in or out
};
struct AwaitContext {
  Handle context;
};
struct RecordContextEvent {
  Handle context;
  Handle event;
};
struct MakeContextWait {
  Handle context;
  Handle event;
};
struct SetPeerAccess {
  Handle peer;
  Flag enabled;
};

// Memory.

struct Allocate {
  std::uint64_t size;
  Address address;  // out
};
// The reply brings a file, which the process maps there.
struct AllocateOnHost {
  Span range;
  std::uint32_t flags;
  Flag managed;
};
struct Free {
  Address address;
  Flag pinned;
  std::uint64_t host_size;  // out: what the process must now unmap
};
struct RegisterHost {
  Span range;
  std::uint32_t flags;
  Flag io_memory;
};
struct UnregisterHost {
  Address address;
};
// It succeeds with a `mapping` of size 0 for memory that CUDA does not know.
struct DescribePointer {
  Address address;
  Span mapping;  // all out
  Span range;    // the reservation, or else the mapping
  Handle context;
  Handle pool;
  std::uint64_t id;
  std::int32_t device;
  std::uint32_t flags;
  std::uint32_t handle_types;
  std::uint32_t access;  // a CUmemAccess_flags, for the current device
  Flag on_gpu;
  Flag managed;
  Flag legacy_ipc;
  Flag rdma_capable;
  Flag sync_memops;
};
struct SetSyncMemops {
  Address address;
  Flag value;
};

// Between the processes of one host.

struct ExportMemory {
  Address address;
  std::uint64_t name;  // out
};
struct ImportMemory {
  std::uint64_t name;
  Address address;  // out
};
struct CloseImportedMemory {
  Address address;
};
struct ExportEvent {
  Handle event;
  std::uint64_t name;  // out
};
struct ImportEvent {
  std::uint64_t name;
  Handle event;  // out
};

// Virtual memory.

struct AllocationProperties {
  std::uint32_t location_type;  // a CUmemLocationType
  std::int32_t location;
  std::uint32_t handle_types;
  Flag rdma_capable;
};
inline constexpr std::uint32_t kOnDevice = 1;

struct Reserve {
  Span range;
};
struct Unreserve {
  Span range;
};
struct CreateAllocation {
  std::uint64_t size;
  AllocationProperties properties;
  Handle allocation;  // out
};
struct ReleaseAllocation {
  Handle allocation;
};
struct RetainAllocation {
  Address address;
  Handle allocation;  // out
};
struct DescribeAllocation {
  Handle allocation;
  AllocationProperties properties;  // out
};
// The reply brings a descriptor.
struct ExportAllocation {
  Handle allocation;
};
struct ImportAllocation {
  std::uint64_t inode;  // of that descriptor
  Handle allocation;    // out
};
// For host memory the reply brings a file, which the process maps there.
struct Map {
  Span range;
  Handle allocation;
};
struct Unmap {
  Span range;
};
struct SetAccess {
  Span range;
  std::uint32_t device;
  std::uint32_t access;
};
struct GetAccess {
  Address address;
  std::uint32_t device;
  std::uint32_t access;  // out
};

// Pools.

struct CreatePool {
  std::uint32_t device;
  std::uint64_t max_size;
  Handle pool;  // out
};
struct DestroyPool {
  Handle pool;
};
struct GetDevicePools {
  std::uint32_t device;
  Handle default_pool;  // out
  Handle current_pool;  // out
};
struct SetDevicePool {
  std::uint32_t device;
  Handle pool;
};
struct AccessPoolAttribute {
  Handle pool;
  std::uint32_t attribute;  // a CUmemPool_attribute
  Flag sets;
  std::uint64_t value;  // in or out
};
struct TrimPool {
  Handle pool;
  std::uint64_t keep;
};
struct SetPoolAccess {
  Handle pool;
  std::uint32_t device;
  std::uint32_t access;
};
struct AllocateInStream {
  Handle stream;
  Handle pool;  // or 0 for the device's current one
  std::uint64_t size;
  Address address;  // out
};
struct FreeInStream {
  Handle stream;
  Address address;
};

// Streams and events.

struct CreateStream {
  Handle context;
  Flag blocking;
  std::int32_t priority;
  Handle stream;  // out
};
struct DestroyStream {
  Handle stream;
};
struct DescribeStream {
  Handle stream;
  Handle context;  // all out
  std::uint64_t id;
  std::int32_t priority;
  Flag blocking;
  Flag green;
};
struct AwaitStream {
  Handle stream;
  Flag only_asks;
};
struct CreateEvent {
  Flag timed;
  Flag interprocess;
  Handle event;  // out
};
struct DestroyEvent {
  Handle event;
};
struct AwaitEvent {
  Handle event;
  Flag only_asks;
};
struct ElapsedTime {
  Handle start;
  Handle end;
  std::int64_t picoseconds;  // out
};

// Operations.

// Where one goes: into a stream, into a graph as a new node, or in the place of a node's operation.
struct Target {
  Handle stream;
  Handle graph;
  Span dependencies;  // of the new node
  Handle node;        // out, with a graph
  Handle executable;  // if it is that one's copy of the node which changes
};

struct Copy {
  Target target;
  Address to;
  Address from;
  std::uint64_t width;
  std::uint64_t rows;
  std::uint64_t to_pitch;
  std::uint64_t from_pitch;
  Flag synchronous;
};
struct Fill {
  Target target;
  Address to;
  std::uint32_t pattern;
  std::uint64_t width;
  std::uint64_t rows;
  std::uint64_t pitch;
  Flag synchronous;
};
struct WriteValue {
  Target target;
  Address address;
  std::uint64_t value;
  std::uint32_t size;
};
struct WaitValue {
  Target target;
  Address address;
  std::uint64_t value;
  std::uint32_t size;
  std::uint32_t condition;  // as in CUstreamWaitValue_flags
};
struct RecordEvent {
  Target target;
  Handle event;
  Flag external;
};
struct WaitForEvent {
  Target target;
  Handle event;
  Flag external;
};
struct AddEmptyNode {
  Target target;
};
struct AddChildGraph {
  Target target;
  Handle child;
};

struct HostFunction {
  Address function;
  Address data;
  Flag takes_status;  // as those of cuStreamAddCallback do, after the stream
  Handle stream;
  std::int32_t status;
};
struct CallHost {
  Target target;
  HostFunction call;
};
// Says that the last one has returned, and waits for the next.
struct NextHostFunction {
  HostFunction call;  // out
};

// Code.

// A module is a library that belongs to the current context.
struct LoadBinary {
  Span description;  // strings that end in zeros: the binary's path, its build id, and the registered names
  Address registration;
  Handle library;  // out
};
struct LoadPtx {
  Span name;
  Span text;
  Flag is_module;
  Span error_log;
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
// Gives the function that a kernel is in the current context.
struct BindKernel {
  Handle kernel;  // in and out
};
struct FindVariable {
  Handle library;
  Span name;
  Span variable;  // out
};
struct AccessKernelAttribute {
  Handle kernel;
  Handle context;
  std::uint32_t attribute;  // a CUfunction_attribute
  Flag sets;
  std::int32_t value;  // in or out
};
struct Occupancy {
  Handle kernel;
  std::uint32_t threads;
  std::uint64_t dynamic_shared;
  std::uint32_t blocks;  // out: on one multiprocessor
};
struct Launch {
  Target target;
  Handle kernel;
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::array<std::uint32_t, 3> cluster;  // zeros if it names none
  std::uint32_t dynamic_shared;
  Flag cooperative;
  Flag has_priority;  // in place of its stream's
  std::int32_t priority;
  Address arguments;  // an array of pointers, or else
  Span buffer;
};

// Capture and graphs.

// As CUstreamCaptureMode. Each request comes with its thread's.
inline constexpr std::uint32_t kGlobalCapture = 0;
inline constexpr std::uint32_t kRelaxedCapture = 2;

struct BeginCapture {
  Handle stream;
  std::uint32_t mode;
};
struct EndCapture {
  Handle stream;
  Handle graph;  // out
};
// In all lists that come back, the size is set to the number that there are, and as many as fit are filled
// in.
struct DescribeCapture {
  Handle stream;
  std::uint32_t status;  // all out. A CUstreamCaptureStatus
  std::uint64_t id;
  Handle graph;
  Span dependencies;
};
struct UpdateCaptureDependencies {
  Handle stream;
  Span dependencies;
  Flag replaces;
};
struct CreateGraph {
  Handle original;  // to clone, or 0
  Handle graph;     // out
};
struct DestroyGraph {
  Handle graph;
};
struct AddDependency {
  Handle graph;
  Handle from;
  Handle to;
};
struct ListNodes {
  Handle graph;
  Flag only_roots;
  Span nodes;
};
struct DescribeNode {
  Handle node;
  std::uint32_t type;  // out: a CUgraphNodeType
  Span dependencies;
};
struct Instantiate {
  Handle graph;
  Handle executable;  // out
};
struct UpdateExecutable {
  Handle executable;
  Handle graph;
  std::uint32_t result;  // out: a CUgraphExecUpdateResult
  Handle node;           // out: which is at fault
};
struct DestroyExecutable {
  Handle executable;
};
struct LaunchGraph {
  Target target;
  Handle executable;
  Flag only_uploads;
};
struct CreateUserObject {
  HostFunction destructor;
  std::uint32_t references;
  Handle object;  // out
};
// Changes how many references a graph holds, and how many the program does.
struct CountReferences {
  Handle object;
  Handle graph;
  std::int64_t of_graph;
  std::int64_t of_program;
};

}  // namespace verbatim::protocol::cuda
