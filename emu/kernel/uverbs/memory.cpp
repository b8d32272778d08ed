// The verbs of protection domains, memory regions and windows.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using Kind = Object::Kind;

// Flags in the optional range are hints that a driver may ignore.
void grant(Context& context, nic::MemorySpec& spec, std::uint32_t flags) {
  constexpr std::uint32_t kKnown = (IBV_ACCESS_HUGETLB << 1) - 1;
  require((flags & ~(kKnown | IB_UVERBS_ACCESS_OPTIONAL_RANGE)) == 0, EINVAL, "no such access flag");
  if ((flags & IBV_ACCESS_ON_DEMAND) != 0) context.refuse("on-demand paging");
  require((spec.address - spec.iova) % 4096 == 0, EINVAL, "the two addresses differ within their pages");
  spec.access = static_cast<std::uint8_t>(flags & nic::kAllAccess);
  spec.relaxed = spec.relaxed || (flags & IB_UVERBS_ACCESS_RELAXED_ORDERING) != 0;
}

void check(Context& context, nic::MemorySpec& spec, std::uint32_t flags) {
  grant(context, spec, flags);
  context.require_pinnable(spec.address, spec.length,
                           (flags & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0);
}

}  // namespace

void allocate_pd(Context& context, Ioctl& ioctl) {
  const std::uint32_t number = context.nic().allocate_pd();
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(context.objects().add({Kind::kPd, number})));
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_alloc_pd_resp{number});
}

void register_memory(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_reg_mr>(UVERBS_ATTR_CORE_IN);
  nic::MemorySpec spec{&context.space(), context.objects().number(command.pd_handle, Kind::kPd),
                       command.start, command.length, command.hca_va};
  check(context, spec, command.access_flags);
  const std::uint32_t key = context.nic().keys().add(spec);
  const Handle handle = context.objects().add({Kind::kMemoryRegion, key, {command.pd_handle}});
  ioctl.output(UVERBS_ATTR_CORE_OUT, std::array{static_cast<std::uint32_t>(handle), key, key});
}

void register_dma_buf(Context& context, Ioctl& ioctl) {
  const Handle pd = ioctl.value(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE);
  const auto length = ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH);
  nic::MemorySpec spec{
      &context.space(), context.objects().number(pd, Kind::kPd),
      context.pin_dma_buf(ioctl.input<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_FD),
                          ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET), length),
      length, ioctl.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA)};
  grant(context, spec, ioctl.input<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS));
  const std::uint32_t key = context.nic().keys().add(spec);
  ioctl.output_handle(UVERBS_ATTR_REG_DMABUF_MR_HANDLE,
                      context.objects().add({Kind::kMemoryRegion, key, {pd}}));
  ioctl.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, key);
  ioctl.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, key);
}

void reregister_memory(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_rereg_mr>(UVERBS_ATTR_CORE_IN);
  const auto changes = [flags = command.flags](unsigned flag) { return (flags & flag) != 0; };
  require(command.flags != 0, EINVAL, "nothing is to change");
  require(!changes(~unsigned{IBV_REREG_MR_FLAGS_SUPPORTED}), EOPNOTSUPP, "no such flag");
  const std::uint32_t key = context.objects().number(command.mr_handle, Kind::kMemoryRegion);
  nic::MemorySpec spec = context.nic().keys().spec(key);
  if (changes(IBV_REREG_MR_CHANGE_TRANSLATION))
    spec = {spec.space, spec.pd, command.start, command.length, command.hca_va, spec.access};
  if (changes(IBV_REREG_MR_CHANGE_PD)) spec.pd = context.objects().number(command.pd_handle, Kind::kPd);
  check(context, spec, changes(IBV_REREG_MR_CHANGE_ACCESS) ? command.access_flags : spec.access);
  context.nic().keys().replace(key, spec);
  if (changes(IBV_REREG_MR_CHANGE_PD)) context.objects().move(command.mr_handle, command.pd_handle);
  ioctl.output(UVERBS_ATTR_CORE_OUT, std::array{key, key});
}

void query_memory(Context& context, Ioctl& ioctl) {
  const std::uint32_t key =
      context.objects().number(ioctl.value(UVERBS_ATTR_QUERY_MR_HANDLE), Kind::kMemoryRegion);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_LKEY, key);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_RKEY, key);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, context.nic().keys().spec(key).length);
  ioctl.output(UVERBS_ATTR_QUERY_MR_RESP_IOVA, context.nic().keys().spec(key).iova);
}

void allocate_window(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_alloc_mw>(UVERBS_ATTR_CORE_IN);
  require(command.mw_type == IBV_MW_TYPE_1 || command.mw_type == IBV_MW_TYPE_2, EINVAL, "no such type");
  const std::uint32_t key = context.nic().keys().add_window(
      context.objects().number(command.pd_handle, Kind::kPd), command.mw_type == IBV_MW_TYPE_2);
  const Handle handle = context.objects().add({Kind::kMemoryWindow, key, {command.pd_handle}});
  ioctl.output(UVERBS_ATTR_CORE_OUT, std::array{static_cast<std::uint32_t>(handle), key});
}

}  // namespace verbatim::kernel::uverbs
