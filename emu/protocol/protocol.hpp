// The protocol between a process and the simulator, used by emu/preload/ on one side and emu/supervisor/ on
// the other. Each thread has its own SOCK_SEQPACKET connection, and blocks until its request is answered.
// Requests are small, because the simulator follows their pointers into the process's memory itself.
#pragma once

#include <array>
#include <cstdint>

namespace verbatim::protocol {

// The simulator refuses a connection that states another version.
inline constexpr std::uint64_t kVersion = 1;

// The environment variables of a process that runs under the simulator.

// The run's private folder, which holds the simulator's socket and the emulated sysfs trees.
inline constexpr const char* kDirectoryVariable = "VERBATIM_DIRECTORY";
// The index of the emulated host on which the process runs.
inline constexpr const char* kHostVariable = "VERBATIM_HOST";
// The number of hosts, and the number of GPUs and of NICs in each.
inline constexpr const char* kHostCountVariable = "VERBATIM_HOSTS";
inline constexpr const char* kGpusPerHostVariable = "VERBATIM_GPUS";
inline constexpr const char* kNicsPerHostVariable = "VERBATIM_NICS";
// The host that a launcher, such as mpirun, has logged in to. Verbatim's replacement for ssh sets it.
inline constexpr const char* kLoginHostVariable = "VERBATIM_LOGIN_HOST";
// The number of the job, which is one command that the simulator has started, with all its descendants.
inline constexpr const char* kJobVariable = "VERBATIM_JOB";
// Set for the processes that run Verbatim's own rank program (rank/). Their CLOCK_MONOTONIC and nanosleep
// follow simulated time even without `--clock simulated`.
inline constexpr const char* kClockVariable = "VERBATIM_SIMULATED_CLOCK";

inline constexpr const char* kSocketName = "socket";
inline constexpr const char* kPreloadLibraryName = "libverbatim-preload.so";
inline constexpr const char* kAuditLibraryName = "libverbatim-audit.so";

// Special values for the host and the rank in kHello.
inline constexpr std::uint64_t kUnreadableNumber = UINT64_MAX;  // The variable does not hold a number.
inline constexpr std::uint64_t kUnknownHost = UINT64_MAX - 1;   // No variable names the host.

// The device number that Linux gives /dev/infiniband/uverbs0.
inline constexpr unsigned kUverbsMajor = 231;
inline constexpr unsigned kFirstUverbsMinor = 192;
// Means /dev/infiniband/rdma_cm where the index of a NIC is expected.
inline constexpr unsigned kRdmaCmDevice = 0xffff;

// The interface index of a host's first NIC. It is far above any that a real interface is likely to have.
inline constexpr std::uint32_t kFirstInterfaceIndex = 9'000'000;

// The network interface of an emulated NIC.
struct Interface {
  std::array<char, 16> name;
  std::uint32_t index;
  std::uint32_t mtu;
  bool is_running;
  bool has_ipv4;
  std::array<std::uint8_t, 6> mac;
  std::array<std::uint8_t, 4> ipv4;
  std::array<std::uint8_t, 16> ipv6;
  // The remaining fields describe the NIC's RDMA device.
  std::uint64_t guid;
  std::array<char, 16> firmware;
  std::uint32_t lid;  // 0 on Ethernet.
  std::uint32_t sm_lid;
};

// The NICs of the cluster have consecutive addresses in 198.18.0.0/15, from 198.18.0.1 on. RFC 2544 reserves
// that block for benchmarks.
inline constexpr std::uint32_t kIpv4Network = 198U << 24 | 18U << 16;
inline constexpr unsigned kIpv4PrefixLength = 15;

// These files exist in the run's folder only with `--clock simulated`.
inline constexpr const char* kClockFileName = "clock";
inline constexpr const char* kCpuInfoFileName = "cpuinfo";

// The content of the clock file, which every process maps.
struct ClockFile {
  std::uint64_t now_ns;  // Simulated time since the start of the run.
  // What CLOCK_MONOTONIC and CLOCK_REALTIME read at the start of the run.
  std::uint64_t monotonic_epoch_ns;
  std::uint64_t realtime_epoch_ns;
};
// The rate of the simulated timestamp counter (rdtsc). The rate, 2 GHz, is arbitrary.
inline constexpr std::uint64_t kCyclesPerNanosecond = 2;
// The simulated time that a process is charged for polling a CQ once, or for reading a clock once. It is an
// estimate.
inline constexpr std::uint64_t kPollCostNanoseconds = 20;

// The kinds of request. The comments give Request::arguments and Reply::values in order.
enum class Call : std::uint32_t {
  // The first message of a connection, which gets no reply. Arguments: kVersion, the thread id, the host, the
  // job, and the rank within the host. The thread id is 0 for the one connection that lasts as long as the
  // process. If the host is kUnknownHost, the last argument is instead the rank within the cluster, from
  // which the simulator derives the host.
  kHello,

  // The status of the next group of requests is an errno.

  // Brings the host tree up to date, which is the folder with the emulated host's files of /sys and /dev.
  // Result: the host's index.
  kRefreshHostTree,
  // The same, but only for the part of the tree that never changes and is not about RDMA.
  kPrepareHostTree,
  // Arguments: the NIC's index in its host, and the address of an Interface to fill in.
  kGetInterface,
  // Argument: the NIC's index in its host. The reply carries a file descriptor for the file behind the
  // doorbell pages. Later requests identify the open device by that file's inode.
  kOpenDevice,
  // Argument: the device's inode.
  kCloseDevice,
  // Arguments: the device's inode, and the address of the ioctl's header. If the ioctl creates a file
  // descriptor, the reply carries it, and the result is the address at which the process must store its
  // number.
  kIoctl,
  // A write to rdma_cm. Arguments: the device's inode, and the address and size of the command.
  kWrite,
  // The process is about to exit.
  kExit,
  // The thread has called sched_yield.
  kYield,
  // The thread is in a loop that polls a CQ or reads a clock, and lets simulated time catch up with it.
  // Arguments: the simulated nanoseconds that its polls of a CQ have cost, and the latest simulated time that
  // the process has read from a clock. Result: whether a NIC or a GPU has written to the process's memory.
  kSpin,
  // Argument: the duration in nanoseconds of simulated time.
  kSleep,
  // Result: the simulated time in nanoseconds.
  kReadClock,

  // A CUDA request (see cuda.hpp), whose status is a cuda::Status. Arguments: the request's id and address,
  // and the thread's current context and capture mode.
  kCuda,
};

struct Request {
  Call call;
  std::array<std::uint64_t, 5> arguments;
};

struct Reply {
  std::int32_t status = 0;
  bool has_printf_output = false;  // A kernel has printed text that the process should fetch.
  std::array<std::uint64_t, 3> values{};
};

// The content of the file behind an emulated dma-buf file descriptor. It is valid only in the process that
// exported it.
struct DmaBuf {
  static constexpr std::uint64_t kMagic = 0x6675'622d'616d'6476;  // "vdma-buf" in ASCII.
  std::uint64_t magic;
  std::uint64_t address;
  std::uint64_t size;
};

}  // namespace verbatim::protocol
