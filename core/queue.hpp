#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "core/buffer.hpp"
#include "core/device.hpp"
#include "device/queue_pair.hpp"

struct mlx5dv_devx_obj;
struct mlx5dv_devx_umem;

namespace gdaki {

// What a peer needs in order to connect. It may be sent as plain bytes.
struct Endpoint {
  std::array<std::uint8_t, 16> gid;
  std::uint32_t qp;
  std::uint32_t mtu;  // in bytes
};

struct ConnectOptions {
  std::uint8_t dscp = 26;         // priority 3, which RoCE networks keep lossless by convention
  std::uint8_t ack_timeout = 14;  // 4.096 us * 2^this
  std::uint8_t retry_count = 7;
};

// A reliable connection to one peer: a QP and its CQ, built through DEVX.
class Queue {
 public:
  // `depth` WQEs may be in flight: a power of two from 2 to 32768. A put takes one, and its signal another.
  Queue(const Device& device, Location location, std::uint32_t depth = 256);

  Endpoint endpoint() const;
  // Both ends connect before either sends. They use the smaller of their two MTUs.
  void connect(const Endpoint& peer, const ConnectOptions& options = {});
  // For the functions of device/gdaki.hpp. It lives in the queue's location.
  QueuePair* handle() const;

 private:
  void create_cq();
  void create_qp();

  std::shared_ptr<detail::Context> context_;
  QueueLayout layout_;
  Buffer memory_;
  std::shared_ptr<mlx5dv_devx_umem> umem_;
  std::shared_ptr<mlx5dv_devx_obj> cq_;
  std::shared_ptr<mlx5dv_devx_obj> qp_;
  std::uint32_t cq_number_ = 0;
  std::uint32_t qp_number_ = 0;
};

}  // namespace gdaki
