// A reliable connection to one peer, which the program connects itself, and the options of all queues. To
// connect every rank to every rank, use a Group (core/group.hpp) instead.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "core/device.hpp"
#include "device/types.hpp"

namespace gdaki {

namespace detail {
class Connection;
}

// How a queue moves data, in order of preference. The datapath's functions are the same on all transports.
enum class Transport : std::uint8_t {
  kSelf,   // The calling thread's loads and stores, from a rank to itself.
  kPeer,   // The calling thread's loads and stores, to a GPU on the same host.
  kRc,     // An mlx5 NIC with DEVX, which itself reads the WQEs that the threads write.
  kVerbs,  // Any RDMA NIC. A CPU thread reads the WQEs and posts them with ordinary verbs.
};

// How threads tell the NIC about new WQEs.
enum class Doorbell : std::uint8_t {
  kAuto,       // kDirect if that is possible, and otherwise kProxy.
  kDirect,     // A store to the NIC. For kernels, the NVIDIA driver needs PeerMappingOverride=1.
  kBlueFlame,  // As kDirect, but a single WQE is copied to the NIC too, which lowers latency.
  kProxy,      // A kernel stores to host memory, and a CPU thread forwards the value to the NIC.
};

// The settings that are fixed when a queue is created.
struct QueueOptions {
  // The most WQEs that can be in flight: a power of two from 2 to 32768.
  std::uint32_t depth = 256;
  // The most receives that can be posted: 0, or a power of two from 4 to 32768.
  std::uint32_t receive_depth = 0;
  // Whether gdaki::count() works on the queue. This costs a second QP.
  bool counters = false;
  Doorbell doorbell = Doorbell::kAuto;
};

// What a peer needs in order to connect to a queue. Send it to the peer as plain bytes.
struct Endpoint {
  std::array<std::uint8_t, 16> gid;  // The port's GID. On iWARP it is an IP address.
  std::uint32_t qp;                  // The QP number. On iWARP it is a TCP port.
  std::uint32_t mtu;                 // The port's MTU in bytes. On iWARP it is 0.
  std::uint32_t lid = 0;             // The port's LID on InfiniBand, and otherwise 0.
  std::uint32_t reads = 16;          // The most reads and atomics that the queue serves at a time.
};

// The settings of a connection. They have the same meaning as in verbs.
struct ConnectOptions {
  // The default maps to priority 3, which RoCE networks keep lossless by convention. On InfiniBand the
  // service level is dscp / 8.
  std::uint8_t dscp = 26;
  // The NIC retransmits after 4.096 us * 2^ack_timeout without an acknowledgement.
  std::uint8_t ack_timeout = 14;
  // How often the NIC retransmits before the queue fails with Status::kRetriesExceeded.
  std::uint8_t retry_count = 7;
  // How often the NIC retries a send that finds no posted receive. The value 7 means without limit.
  std::uint8_t rnr_retry = 7;
};

// A reliable connection to one peer through a NIC. Create a Queue at each end, exchange their endpoints, call
// connect() at both ends, and pass handle() to the threads that will use the queue.
class Queue {
 public:
  // `location` is where the queue's rings are, and so decides whether kernels or host threads drive it.
  Queue(const Device& device, Location location, const QueueOptions& options = {});
  // Internal: a Group passes the transport that it has agreed with the peer.
  Queue(const Device& device, Location location, const QueueOptions& options, Transport transport);
  Queue(Queue&&) noexcept;
  Queue& operator=(Queue&&) noexcept;
  ~Queue();

  // The value that the peer must pass to its connect().
  Endpoint endpoint() const;
  // Both ends must connect before either sends. The connection uses the smaller of the two MTUs.
  void connect(const Endpoint& peer, const ConnectOptions& options = {});
  // The argument for the functions of device/gdaki.hpp. It points to GPU memory if kernels drive the queue.
  QueuePair* handle() const;

  // Returns kRc if the NIC and GDAKI_TLS allow that transport, and otherwise kVerbs.
  Transport transport() const { return transport_; }
  // The doorbell mode in use, which is never kAuto.
  Doorbell doorbell() const;
  // Says why that doorbell mode is in use.
  std::string doorbell_reason() const;

 private:
  Transport transport_;
  std::unique_ptr<detail::Connection> connection_;
};

}  // namespace gdaki
