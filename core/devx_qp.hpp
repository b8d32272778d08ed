#pragma once

#include <cstdint>
#include <memory>

#include "core/context.hpp"
#include "core/prm.hpp"
#include "core/queue_memory.hpp"

namespace gdaki::detail {

// An RC QP and its CQs on memory of our own, built with firmware commands.
class DevxQp {
 public:
  // Only a QP that `waits` may hold WAIT WQEs.
  DevxQp(std::shared_ptr<Context> context, const QueueMemory& memory, std::uint32_t uar_page, bool waits);

  std::uint32_t cq_number() const { return send_cq_.number; }
  Endpoint endpoint() const;
  void connect(const Endpoint& peer, const ConnectOptions& options) const;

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
};

}  // namespace gdaki::detail
