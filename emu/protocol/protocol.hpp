// What a process asks of the simulator. Each thread has its own SOCK_SEQPACKET connection, and blocks until
// the reply. Requests are small: the simulator follows their pointers into the process's memory itself.
#pragma once

#include <array>
#include <cstdint>

namespace verbatim::protocol {

inline constexpr std::uint64_t kVersion = 1;

// The environment of a process under the simulator.
inline constexpr const char* kDirectoryVariable = "VERBATIM_DIRECTORY";
inline constexpr const char* kHostVariable = "VERBATIM_HOST";
inline constexpr const char* kHostsVariable = "VERBATIM_HOSTS";  // how many there are
inline constexpr const char* kJobVariable = "VERBATIM_JOB";
inline constexpr const char* kClockVariable = "VERBATIM_SIMULATED_CLOCK";
inline constexpr const char* kSocketName = "socket";
inline constexpr const char* kPreloadName = "libverbatim-preload.so";
inline constexpr const char* kAuditName = "libverbatim-audit.so";

inline constexpr std::uint64_t kUnreadableNumber = UINT64_MAX;
inline constexpr std::uint64_t kUnknownHost = UINT64_MAX - 1;
inline constexpr unsigned kUverbsMajor = 231;
inline constexpr unsigned kUverbsMinor = 192;
// In place of a NIC's index: /dev/infiniband/rdma_cm.
inline constexpr unsigned kConnectionManager = 0xffff;

// The network interface of a NIC. Their indexes are beyond any that a real one is likely to have.
inline constexpr std::uint32_t kFirstInterface = 9'000'000;
struct Interface {
  std::array<char, 16> name;
  std::uint32_t index;
  std::uint32_t mtu;
  bool running;
  bool has_ipv4;
  std::array<std::uint8_t, 6> mac;
  std::array<std::uint8_t, 4> ipv4;
  std::array<std::uint8_t, 16> ipv6;
};
inline constexpr unsigned kIpv4PrefixLength = 15;

// Files in the simulator's folder, there only if the programs' clocks are simulated.
inline constexpr const char* kClockFileName = "clock";
inline constexpr const char* kCpuInfoName = "cpuinfo";
struct ClockFile {
  std::uint64_t now;  // all in nanoseconds
  std::uint64_t monotonic_epoch;
  std::uint64_t realtime_epoch;
};
inline constexpr std::uint64_t kCyclesPerNanosecond = 2;
// What one look at a CQ or at a clock costs. An estimate.
inline constexpr std::uint64_t kLookNanoseconds = 20;

// Arguments, then results after the arrow.
enum class Call : std::uint32_t {
  // Version, thread (0 for the connection that lasts as long as the process), host, job, rank within the
  // host; no
  // reply. With kUnknownHost, the last is the rank within the cluster.
  kHello,

  // The status is an errno.
  kDescribe,     // brings the host's sysfs tree up to date -> host
  kInterface,    // the NIC's index in its host, an Interface to fill
  kOpenDevice,   // the NIC's index in its host -> a descriptor: the file behind the doorbell pages
  kCloseDevice,  // its inode
  kIoctl,        // its inode, the header -> where the number of the descriptor goes, if one comes along
  kWrite,        // the inode of an rdma_cm, the command, its size
  kExit,
  kYield,
  // Nanoseconds spent on polling a CQ, and the latest time that the process has been shown -> whether the
  // hardware has written to the process.
  kSpin,
  kSleep,  // nanoseconds
  kClock,  // -> nanoseconds

  // The status is a CudaStatus.
  kUnsupported,    // a function's name and its length
  kStaticRuntime,  // the program has shown that it links the CUDA runtime statically
  kCountGpus,      // -> those of the host
  // Base and size of the addresses kept free for GPU memory; CUDA_VISIBLE_DEVICES, or null, and its length;
  // CUDA_DEVICE_MAX_CONNECTIONS.
  kAttachGpu,
  kProperties,  // a GpuProperties to fill, device
  kTakeOutput,  // buffer, size -> bytes
  kSetContext,  // context
  kGetContext,  // -> context
  // These two take a list of strings, each ended by a zero: binary, build id, name, and its companions.
  kLoadKernel,    // list, size -> kernel, static shared bytes
  kLoadVariable,  // list, size -> address, size
  kOccupancy,     // kernel, threads, dynamic shared bytes -> blocks on one multiprocessor
  kLaunch,        // stream, kernel, a LaunchShape, the array of pointers to arguments
  kAwaitDevice,
  kResetDevice,
  kCreateContext,  // a ContextResources, device -> green context

  kAllocate,        // size -> address
  kFree,            // address
  kRegisterHost,    // address, size, whether it is I/O memory
  kUnregisterHost,  // address
  kClassify,        // address -> MemoryType, device
  kShare,           // address -> handle
  kOpenShared,      // handle -> address
  kCloseShared,     // address
  kSetPeerAccess,   // device, whether to enable

  // The first argument is a stream.
  kCopy,  // to, from, size, whether to wait
  kFill,  // to, byte, size
  kDestroyStream,
  kDescribeStream,   // -> context, priority
  kAwaitStream,      // whether only to ask
  kRecordEvent,      // event
  kStreamWaitEvent,  // event

  kCreateEvent,   // whether it keeps time -> event
  kDestroyEvent,  // event
  kAwaitEvent,    // event, whether only to ask
  kElapsedTime,   // two events -> picoseconds

  // The first argument is a context, or 0 for the current one.
  kCreateStream,  // whether it is blocking, priority -> stream
  kDestroyContext,
  kDescribeContext,  // a ContextResources to fill -> device
  kAwaitContext,
  kContextRecordEvent,  // event
  kContextWaitEvent,    // event
};

struct Request {
  Call call;
  std::array<std::uint64_t, 5> arguments;
};

struct Reply {
  std::int32_t status = 0;
  bool has_output = false;  // from printf in a kernel
  std::array<std::uint64_t, 3> values{};
};

// The values that cudaError_t and CUresult share.
enum CudaStatus : std::int32_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidConfiguration = 9,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoKernelImage = 209,
  kPeerAccessUnsupported = 217,
  kInvalidHandle = 400,
  kNotReady = 600,
  kIllegalAddress = 700,
  kPeerAccessAlreadyEnabled = 704,
  kPeerAccessNotEnabled = 705,
  kAssertion = 710,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kLaunchFailure = 719,
  kCooperativeLaunchTooLarge = 720,
  kNotPermitted = 800,
  kNotSupported = 801,
  kInvalidResourceType = 914,
  kInvalidResourceConfiguration = 915,
};

enum class MemoryType : std::uint8_t { kUnregistered, kHost, kDevice };

// The handle of a stream or context holds its device's ordinal.
constexpr std::uint64_t handle_on(std::uint32_t ordinal, std::uint64_t number) {
  return std::uint64_t{ordinal} << 32 | number;
}
constexpr std::uint32_t ordinal_of(std::uint64_t handle) { return static_cast<std::uint32_t>(handle >> 32); }
constexpr std::uint64_t primary_context(std::uint32_t ordinal) { return handle_on(ordinal, 0x10); }
inline constexpr std::uint64_t kCurrentDevice = std::uint64_t{1} << 32;

using MultiprocessorSet = std::array<std::uint64_t, 3>;
struct ContextResources {
  MultiprocessorSet multiprocessors;
  std::uint32_t work_queues;      // a set; all, if it is empty and none is balanced
  std::uint32_t balanced_queues;  // how many it shares with as few other balanced contexts as can be
};
inline constexpr std::int32_t kGreatestPriority = -5;

struct LaunchShape {
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::uint64_t dynamic_shared;
  std::uint32_t cooperative;
  std::uint32_t has_priority;  // in place of its stream's
  std::int32_t priority;
};

struct GpuProperties {
  std::array<char, 64> name;
  std::uint64_t memory;
  std::uint64_t free_memory;
  std::int32_t compute_capability;
  std::int32_t multiprocessors;
  std::int32_t threads_per_multiprocessor;
  std::int32_t threads_per_block;
  std::int32_t shared_per_block;
  std::int32_t shared_per_multiprocessor;
  std::int32_t clock_khz;
  std::int32_t pci_bus;
  std::int32_t serial;  // unique in the cluster
  std::int32_t devices;
  std::int32_t peer_access;
  std::int32_t dma_buf;
};

// What the file behind a dma-buf's descriptor holds. It is good only in the process that exported it.
struct DmaBuf {
  static constexpr std::uint64_t kMark = 0x6675'622d'616d'6476;
  std::uint64_t mark;
  std::uint64_t address;
  std::uint64_t size;
};

}  // namespace verbatim::protocol
