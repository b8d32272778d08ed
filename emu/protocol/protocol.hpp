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
inline constexpr const char* kJobVariable = "VERBATIM_JOB";
inline constexpr const char* kClockVariable = "VERBATIM_SIMULATED_CLOCK";
inline constexpr const char* kSocketName = "socket";

inline constexpr std::uint64_t kUnreadableHost = UINT64_MAX;
inline constexpr unsigned kUverbsMajor = 231;
inline constexpr unsigned kUverbsMinor = 192;

// Arguments, then results after the arrow.
enum class Call : std::uint32_t {
  kHello,  // version, thread (0 for the connection that lasts as long as the process), host, job; no reply

  // The status is an errno.
  kDescribe,     // makes the host's sysfs tree -> host
  kOpenDevice,   // -> a descriptor: the file behind the doorbell pages
  kCloseDevice,  // its inode
  kIoctl,        // its inode, the header -> where the number of the descriptor goes, if one comes along
  kExit,
  kYield,
  kSleep,  // nanoseconds
  kClock,  // -> nanoseconds

  // The status is a CudaStatus.
  kUnsupported,     // a function's name and its length
  kStaticRuntime,   // the program has shown that it links the CUDA runtime statically
  kAttachGpu,       // base and size of the addresses kept free for GPU memory
  kProperties,      // a GpuProperties to fill
  kTakeOutput,      // buffer, size -> bytes
  kAllocate,        // size -> address
  kFree,            // address
  kRegisterHost,    // address, size, whether it is I/O memory
  kUnregisterHost,  // address
  kClassify,        // address -> MemoryType, base, size
  kCopy,            // stream, to, from, size, whether to wait
  kFill,            // stream, to, byte, size
  // These two take a list of strings, each ended by a zero: binary, build id, name, and its companions.
  kLoadKernel,     // list, size -> kernel, static shared bytes
  kLoadVariable,   // list, size -> address, size
  kLaunch,         // stream, kernel, a LaunchShape, the array of pointers to arguments
  kCreateStream,   // whether it is blocking, priority, context (0 for the current one) -> stream
  kDestroyStream,  // stream
  kAwaitStream,    // stream, whether only to ask
  kAwaitDevice,
  kResetDevice,
  kCreateEvent,      // whether it keeps time -> event
  kDestroyEvent,     // event
  kRecordEvent,      // stream, event
  kAwaitEvent,       // event, whether only to ask
  kStreamWaitEvent,  // stream, event
  kElapsedTime,      // two events -> picoseconds
  kCreateContext,    // a MultiprocessorSet -> green context
  kDestroyContext,   // context
  kDescribeContext,  // context -> its MultiprocessorSet
  kSetContext,       // context
  kGetContext,       // -> context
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
  kInvalidContext = 201,
  kNoKernelImage = 209,
  kInvalidHandle = 400,
  kNotReady = 600,
  kIllegalAddress = 700,
  kAssertion = 710,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kLaunchFailure = 719,
  kNotSupported = 801,
};

enum class MemoryType : std::uint8_t { kUnregistered, kHost, kDevice };

using MultiprocessorSet = std::array<std::uint64_t, 3>;
inline constexpr std::uint64_t kPrimaryContext = 1;
inline constexpr std::int32_t kGreatestPriority = -5;

struct LaunchShape {
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::uint64_t dynamic_shared;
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
};

}  // namespace verbatim::protocol
