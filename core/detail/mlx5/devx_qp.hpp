// Creates an mlx5 QP and its CQs with DEVX firmware commands. Unlike verbs, DEVX lets gdaki supply the memory
// of the rings, which can therefore be GPU memory.
#pragma once

#include <cstdint>
#include <memory>

#include "core/detail/devices/context.hpp"
#include "core/detail/mlx5/prm.hpp"
#include "core/detail/queue/queue_memory.hpp"

namespace gdaki::detail {

// Returns the address vector that the kernel and libmlx5 build for a destination. DEVX does not resolve MAC
// addresses, so this function creates a temporary address handle, for which the kernel does.
mlx5_wqe_av resolve_address_vector(const DeviceContext& context, const Gid& gid, std::uint16_t lid,
                                   std::uint8_t dscp);

class DevxQp {
 public:
  enum class Type : std::uint8_t {
    kRc,
    kRcWithWait,  // An RC QP that may also execute WAIT WQEs.
    kUd,          // A UD QP, for reductions in the switches.
  };

  // Creates the QP on `memory`, and moves it to the INIT state. `uar_page` is the page of its doorbell.
  DevxQp(std::shared_ptr<DeviceContext> context, const QueueMemory& memory, std::uint32_t uar_page,
         Type type);

  std::uint32_t send_cq_number() const { return send_cq_.number; }
  Endpoint endpoint() const;
  // Moves an RC QP to RTS.
  void connect(const Endpoint& peer, const ConnectOptions& options) const;
  // Moves a UD QP to RTS, and attaches it to a multicast group.
  void join_multicast_group(const Gid& group);

 private:
  // A firmware object, which is destroyed with its last copy.
  struct Object {
    std::shared_ptr<mlx5dv_devx_obj> handle;
    std::uint32_t number = 0;
  };

  // An `action` completes the error message "cannot ...".
  Object create_object(const prm::Mailbox& command, const char* action) const;
  Object create_cq(std::size_t depth, std::size_t cqes_offset, std::size_t record_offset) const;
  void modify_qp(prm::Mailbox command, std::uint64_t opcode, const char* action) const;

  std::shared_ptr<DeviceContext> context_;
  std::shared_ptr<mlx5dv_devx_umem> umem_;
  Object send_cq_;
  Object receive_cq_;
  Object qp_;
  Object multicast_attachment_;
};

}  // namespace gdaki::detail
