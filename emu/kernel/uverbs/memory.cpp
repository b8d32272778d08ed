// The verbs for protection domains (PDs), memory regions (MRs) and memory windows (MWs). As on mlx5, the lkey
// and the rkey of an MR are the same number.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"
#include "emu/kernel/uverbs/pinning.hpp"

namespace verbatim::kernel::uverbs {
namespace {

// Checks the access flags of an MR, and records them in `spec`.
void apply_access_flags(Context& context, nic::MemorySpec& spec, std::uint32_t flags) {
  constexpr std::uint32_t kFlagsUpToHugetlb = (IBV_ACCESS_HUGETLB << 1) - 1;
  // Flags in the optional range are hints that a driver may ignore.
  constexpr std::uint32_t kAllowedFlags = kFlagsUpToHugetlb | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
  require((flags & ~kAllowedFlags) == 0, EINVAL, "an access flag is unknown");
  if ((flags & IBV_ACCESS_ON_DEMAND) != 0) context.fail_unsupported("on-demand paging");
  require(spec.address % kPageBytes == spec.iova % kPageBytes, EINVAL,
          "the address and the IOVA have different offsets within their pages");
  spec.access = static_cast<std::uint8_t>(flags & nic::kAllAccess);
  if ((flags & IB_UVERBS_ACCESS_RELAXED_ORDERING) != 0) spec.relaxed = true;
}

void apply_access_flags_and_pin(Context& context, nic::MemorySpec& spec, std::uint32_t flags) {
  apply_access_flags(context, spec, flags);
  const bool needs_write = (flags & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0;
  require_pinnable(context, spec.address, spec.length, needs_write);
}

}  // namespace

void allocate_pd(Context& context, Ioctl& ioctl) {
  const std::uint32_t pdn = context.nic().allocate_pd();
  const Handle handle = context.objects().add({.kind = ObjectKind::kPd, .number = pdn});
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(handle));
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_alloc_pd_resp{.pdn = pdn});
}

void query_pd(Context& context, Ioctl& ioctl) {
  const Handle handle = ioctl.value(MLX5_IB_ATTR_QUERY_PD_HANDLE);
  ioctl.output(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, context.objects().number_of(handle, ObjectKind::kPd));
}

void register_mr(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_reg_mr>(UVERBS_ATTR_CORE_IN);
  nic::MemorySpec spec{
      .space = &context.space(),
      .pd = context.objects().number_of(command.pd_handle, ObjectKind::kPd),
      .address = command.start,
      .length = command.length,
      .iova = command.hca_va,
  };
  apply_access_flags_and_pin(context, spec, command.access_flags);
  const std::uint32_t key = context.nic().keys().add(spec);
  const Handle handle = context.objects().add(
      {.kind = ObjectKind::kMemoryRegion, .number = key, .dependencies = {command.pd_handle}});
  ib_uverbs_reg_mr_resp reply{};
  reply.mr_handle = static_cast<std::uint32_t>(handle);
  reply.lkey = key;
  reply.rkey = key;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

void register_dma_buf_mr(Context& context, Ioctl& ioctl) {
  const Handle pd = ioctl.value(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE);
  const auto length = ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH);
  const std::uint32_t pdn = context.objects().number_of(pd, ObjectKind::kPd);
  const auto descriptor = ioctl.input<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_FD);
  const auto offset = ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET);
  nic::MemorySpec spec{
      .space = &context.space(),
      .pd = pdn,
      .address = pin_dma_buf(context, descriptor, offset, length),
      .length = length,
      .iova = ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA),
  };
  apply_access_flags(context, spec, ioctl.input<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS));
  const std::uint32_t key = context.nic().keys().add(spec);
  const Handle handle =
      context.objects().add({.kind = ObjectKind::kMemoryRegion, .number = key, .dependencies = {pd}});
  ioctl.output_handle(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, key);
  ioctl.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, key);
}

void reregister_mr(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_rereg_mr>(UVERBS_ATTR_CORE_IN);
  require(command.flags != 0, EINVAL, "the command changes nothing");
  require((command.flags & ~unsigned{IBV_REREG_MR_FLAGS_SUPPORTED}) == 0, EOPNOTSUPP, "a flag is unknown");
  const bool changes_range = (command.flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  const bool changes_pd = (command.flags & IBV_REREG_MR_CHANGE_PD) != 0;
  const bool changes_access = (command.flags & IBV_REREG_MR_CHANGE_ACCESS) != 0;

  const std::uint32_t key = context.objects().number_of(command.mr_handle, ObjectKind::kMemoryRegion);
  nic::MemorySpec spec = context.nic().keys().spec(key);
  if (changes_range) {
    spec.address = command.start;
    spec.length = command.length;
    spec.iova = command.hca_va;
    spec.relaxed = false;
  }
  if (changes_pd) spec.pd = context.objects().number_of(command.pd_handle, ObjectKind::kPd);
  apply_access_flags_and_pin(context, spec, changes_access ? command.access_flags : spec.access);
  context.nic().keys().replace(key, spec);
  if (changes_pd) context.objects().replace_dependencies(command.mr_handle, command.pd_handle);

  ib_uverbs_rereg_mr_resp reply{};
  reply.lkey = key;
  reply.rkey = key;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

void query_mr(Context& context, Ioctl& ioctl) {
  const Handle handle = ioctl.value(UVERBS_ATTR_QUERY_MR_HANDLE);
  const std::uint32_t key = context.objects().number_of(handle, ObjectKind::kMemoryRegion);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_LKEY, key);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_RKEY, key);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, context.nic().keys().spec(key).length);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_IOVA, context.nic().keys().spec(key).iova);
}

void allocate_mw(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_alloc_mw>(UVERBS_ATTR_CORE_IN);
  const bool is_type_2 = command.mw_type == IBV_MW_TYPE_2;
  require(command.mw_type == IBV_MW_TYPE_1 || is_type_2, EINVAL, "the window's type is unknown");
  const std::uint32_t pdn = context.objects().number_of(command.pd_handle, ObjectKind::kPd);
  const std::uint32_t key = context.nic().keys().add_window(pdn, is_type_2);
  const Handle handle = context.objects().add(
      {.kind = ObjectKind::kMemoryWindow, .number = key, .dependencies = {command.pd_handle}});
  ib_uverbs_alloc_mw_resp reply{};
  reply.mw_handle = static_cast<std::uint32_t>(handle);
  reply.rkey = key;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

}  // namespace verbatim::kernel::uverbs
