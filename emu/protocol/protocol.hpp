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
inline constexpr const char* kGpusVariable = "VERBATIM_GPUS";    // in each
inline constexpr const char* kNicsVariable = "VERBATIM_NICS";
inline constexpr const char* kLoginHostVariable = "VERBATIM_LOGIN_HOST";  // set by the remote shell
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
  // Of its RDMA device.
  std::uint64_t guid;
  std::array<char, 16> firmware;
  std::uint32_t lid;  // 0 on Ethernet
  std::uint32_t sm_lid;
};
// NICs have the addresses after this one, in the order of the cluster.
inline constexpr std::uint32_t kIpv4Network = 198U << 24 | 18U << 16;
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
  kDescribe,         // brings the host's sysfs tree up to date -> host
  kDescribeMachine,  // the same for the part of the tree that never changes, and is not about RDMA
  kInterface,        // the NIC's index in its host, an Interface to fill
  kOpenDevice,       // the NIC's index in its host -> a descriptor: the file behind the doorbell pages
  kCloseDevice,      // its inode
  kIoctl,            // its inode, the header -> where the number of the descriptor goes, if one comes along
  kWrite,            // the inode of an rdma_cm, the command, its size
  kExit,
  kYield,
  // Nanoseconds spent on polling a CQ, and the latest time that the process has been shown -> whether the
  // hardware has written to the process.
  kSpin,
  kSleep,  // nanoseconds
  kClock,  // -> nanoseconds

  // The status is a cuda::Status. The id and address of a struct from cuda.hpp; the thread's current context,
  // and its capture mode.
  kCuda,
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

// What the file behind a dma-buf's descriptor holds. It is good only in the process that exported it.
struct DmaBuf {
  static constexpr std::uint64_t kMark = 0x6675'622d'616d'6476;
  std::uint64_t mark;
  std::uint64_t address;
  std::uint64_t size;
};

}  // namespace verbatim::protocol
