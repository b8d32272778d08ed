#pragma once

#include <cstdint>
#include <memory>

#include "core/detail/devices/context.hpp"
#include "core/detail/mlx5/prm.hpp"
#include "core/detail/queue/queue_memory.hpp"

namespace gdaki::detail {

// The address vector that the kernel and libmlx5 make of a path. DEVX leaves neighbour resolution to the
// caller.
mlx5_wqe_av address_of(const Context& context, const std::array<std::uint8_t, 16>& gid, std::uint16_t lid,
                       std::uint8_t dscp);

// A QP and its CQs on memory of our own, built with firmware commands.
class DevxQp {
 public:
  enum class Role : std::uint8_t {
    kReliable,
    kWaiting,    // RC that may hold WAIT WQEs
    kDatagrams,  // UD, as device/detail/datagrams.hpp uses it
  };
  DevxQp(std::shared_ptr<Context> context, const QueueMemory& memory, std::uint32_t uar_page, Role role);

  std::uint32_t cq_number() const { return send_cq_.number; }
  Endpoint endpoint() const;
  void connect(const Endpoint& peer, const ConnectOptions& options) const;
  // In place of that, for datagrams.
  void join(const std::array<std::uint8_t, 16>& group);

 private:
  struct Object {
    std::shared_ptr<mlx5dv_devx_obj> handle;
    std::uint32_t number = 0;
  };
  Object create(const prm::Mailbox& command, const char* action) const;
  Object create_cq(std::size_t depth, std::size_t cqes, std::size_t record) const;
  void modify(prm::Mailbox command, std::uint64_t opcode, const char* action) const;

  std::shared_ptr<Context> context_;
  std::shared_ptr<mlx5dv_devx_umem> umem_;
  Object send_cq_;
  Object receive_cq_;
  Object qp_;
  Object membership_;
};

}  // namespace gdaki::detail
