#include "emu/kernel/devx/methods.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "emu/kernel/devx/command.hpp"
#include "emu/kernel/uverbs/handlers.hpp"
#include "emu/kernel/uverbs/pinning.hpp"

namespace verbatim::kernel::devx {
namespace {

using uverbs::Ioctl;

enum FirmwareStatus : std::uint8_t { kStatusOk = 0, kStatusBadOpcode = 2, kStatusBadParameter = 3 };

// Returns null if the input's opcode is unknown.
const Command* find_command(const BitView& in) {
  const std::uint32_t opcode = in.get(header::kOpcode);
  for (const auto table : {device_commands(), memory_commands(), queue_commands(), qp_commands()}) {
    const auto found = std::ranges::find(table, opcode, &Command::opcode);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

[[noreturn]] void fail_unsupported_command(const Context& context, const BitView& in) {
  context.fail_unsupported(fmt::format("DEVX command {:#x}", in.get(header::kOpcode)));
}

// Calls `execute(in, out)` on the command's mailboxes, which are its input and output buffers, and copies the
// output to the process. As on hardware, a command that the firmware rejects fails with EREMOTEIO and has a
// status in its output. A feature that only the emulated NIC lacks fails with EOPNOTSUPP, as it does for
// verbs.
template <class Execute>
void run_with_mailboxes(Ioctl& ioctl, Ioctl::AttributeId input_id, Ioctl::AttributeId output_id,
                        Execute execute) {
  constexpr std::size_t kMinMailboxBytes = 16;  // the header that all commands share
  std::vector<std::uint8_t> input = ioctl.input_bytes(input_id);
  std::vector<std::uint8_t> output(ioctl.output_capacity(output_id));
  require(input.size() >= kMinMailboxBytes && output.size() >= kMinMailboxBytes, EINVAL,
          "a mailbox is too short");
  FirmwareStatus status = kStatusOk;
  try {
    execute(BitView(input), BitView(output));
  } catch (const nic::CommandError& error) {
    if (error.code() == EOPNOTSUPP) throw;
    status = error.code() == ENOSYS ? kStatusBadOpcode : kStatusBadParameter;
  }
  BitView(output).set(header::kStatus, status);
  ioctl.output_bytes(output_id, std::as_bytes(std::span(output)));
  require(status == kStatusOk, EREMOTEIO, "the firmware rejected the command");
}

// For a memory key, the firmware returns only the index, which is the key without its low byte.
std::uint32_t number_in_reply(const Object& object) {
  return object.kind == ObjectKind::kMemoryWindow ? object.number >> 8 : object.number;
}

}  // namespace

void run_general_command(Context& context, Ioctl& ioctl) {
  const auto execute = [&](const BitView& in, const BitView& out) {
    const Command* const command = find_command(in);
    // Libraries probe for features with general commands, so an unknown one gets no warning.
    if (command == nullptr || command->general == nullptr)
      throw nic::CommandError(ENOSYS, "the opcode is unknown");
    command->general(context, in, out);
  };
  run_with_mailboxes(ioctl, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, execute);
}

void run_create_command(Context& context, Ioctl& ioctl) {
  const auto execute = [&](const BitView& in, const BitView& out) {
    const Command* const command = find_command(in);
    if (command == nullptr || command->create == nullptr) fail_unsupported_command(context, in);
    Object object = command->create(context, in);
    out.set(header::kObjectNumber, number_in_reply(object));
    ioctl.output_handle(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, context.objects().add(std::move(object)));
  };
  run_with_mailboxes(ioctl, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
                     execute);
}

void run_object_command(Context& context, Ioctl& ioctl) {
  const Object& object = context.objects().get(ioctl.value(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
  const auto execute = [&](const BitView& in, const BitView& out) {
    if (object.kind == ObjectKind::kQp)
      require(in.get(header::kObjectNumber) == object.number, EINVAL, "the command names another QP");
    const Command* const command = find_command(in);
    if (command == nullptr || command->on_object == nullptr || command->object_kind != object.kind)
      fail_unsupported_command(context, in);
    command->on_object(context, object, in, out);
  };
  run_with_mailboxes(ioctl, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT,
                     execute);
}

void destroy_devx_object(Context& context, Ioctl& ioctl) {
  const ObjectKind kind = context.objects().get(ioctl.value(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE)).kind;
  uverbs::destroy_object(context, ioctl, kind, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
}

// A umem is memory that is registered with DEVX, to hold queues and doorbell records.
void register_umem(Context& context, Ioctl& ioctl) {
  Object umem{
      .kind = ObjectKind::kUmem,
      .number = context.nic().allocate_umem(),
      .umem_address = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR),
      .umem_bytes = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN),
  };
  require(umem.umem_bytes > 0, EINVAL, "the umem is empty");
  if (ioctl.has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD)) {
    const std::uint64_t descriptor = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD);
    const std::uint64_t offset = umem.umem_address;  // With a dma-buf, the address attribute is an offset.
    umem.umem_address = uverbs::pin_dma_buf(context, descriptor, offset, umem.umem_bytes);
  } else {
    const auto access = ioctl.input_or<std::uint32_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, 0);
    const bool needs_write = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    uverbs::require_pinnable(context, umem.umem_address, umem.umem_bytes, needs_write);
  }
  ioctl.output(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem.number);
  ioctl.output_handle(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, context.objects().add(std::move(umem)));
}

void deregister_umem(Context& context, Ioctl& ioctl) {
  uverbs::destroy_object(context, ioctl, ObjectKind::kUmem, MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
}

// The emulated NIC has no event queues, and ignores the number that a CQ context names.
void query_eqn(Context& /*context*/, Ioctl& ioctl) {
  constexpr std::uint32_t kArbitraryEqn = 7;
  ioctl.output(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, kArbitraryEqn);
}

void open_event_channel(Context& context, Ioctl& ioctl) {
  const auto flags = ioctl.input<std::uint32_t>(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS);
  const bool omits_eqe = (flags & MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA) != 0;
  const auto kind = omits_eqe ? uverbs::EventFileKind::kDevxCookieOnly : uverbs::EventFileKind::kDevxWithEqe;
  ioctl.output_descriptor(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE, context.events().open_file(kind));
}

void subscribe_to_events(Context& context, Ioctl& ioctl) {
  if (!ioctl.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE))
    context.fail_unsupported("DEVX events of the whole device");
  if (ioctl.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM))
    context.fail_unsupported("DEVX events through an eventfd");
  const Object& object = context.objects().get(ioctl.value(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE));
  uverbs::EventFile& file = context.events().get_devx_file(
      context.space().pid(), ioctl.value(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE));
  const auto cookie = ioctl.input_or<std::uint64_t>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, 0);
  // This is an array of little-endian 16-bit event types.
  const std::vector<std::uint8_t> types = ioctl.input_bytes(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);

  if (object.kind == ObjectKind::kCq) context.nic().cq(object.number).enable_notification();
  for (std::size_t i = 0; i + 1 < types.size(); i += 2) {
    const auto type = static_cast<std::uint16_t>(types[i] | (types[i + 1] << 8));
    context.events().subscribe({object.kind, object.number},
                               {.eqe_type = type, .file = &file, .cookie = cookie});
  }
}

}  // namespace verbatim::kernel::devx
