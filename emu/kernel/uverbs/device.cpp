// What the device, its port and its GID table report. Nothing is advertised that the NIC model lacks.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>

#include "emu/kernel/uverbs/context.hpp"
#include "emu/kernel/uverbs/identity.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::uverbs {
namespace {

ib_uverbs_gid_entry gid_entry(Context& context, std::uint32_t index, nic::GidKind kind) {
  const nic::Nic& nic = context.nic();
  ib_uverbs_gid_entry entry{};
  std::ranges::copy(nic::gid_of(nic.id(), kind), reinterpret_cast<std::uint8_t*>(entry.gid));
  entry.gid_index = index;
  entry.port_num = 1;
  if (nic.is_infiniband()) return entry;
  entry.gid_type = is_v2(kind) ? IB_UVERBS_GID_TYPE_ROCE_V2 : IB_UVERBS_GID_TYPE_ROCE_V1;
  entry.netdev_ifindex = protocol::kFirstInterface + nic.id() % context.cluster().host().nics;
  return entry;
}

std::uint32_t gid_table_size(const nic::Nic& nic) { return nic.is_infiniband() ? 8 : nic::kGidTableSize; }

void describe_context(Ioctl& ioctl, Ioctl::Id driver_output) {
  mlx5_ib_alloc_ucontext_resp reply{};
  reply.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET;
  reply.clock_info_versions = 1U << MLX5_IB_CLOCK_INFO_V1;
  reply.qp_tab_size = 1U << kLogMostQps;
  reply.bf_reg_size = 2 * machine::DoorbellWindow::kRegisterStride;
  reply.tot_bfregs = 0;  // so that the provider allocates doorbell pages one by one
  reply.cache_line_size = 64;
  reply.max_sq_desc_sz = nic::kLargestSendWqe;
  reply.max_rq_desc_sz = nic::kLargestReceiveWqe;
  reply.max_send_wqebb = reply.max_recv_wr = reply.max_srq_recv_wr = nic::kMostQueueEntries;
  reply.num_ports = 1;
  reply.response_length = static_cast<std::uint32_t>(std::min(sizeof reply, ioctl.capacity(driver_output)));
  reply.cqe_version = 1;
  reply.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
  reply.log_uar_size = 12;
  reply.num_uars_per_page = 1;
  ioctl.output(driver_output, reply);
  ioctl.output(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, kCompletionVectors);
  ioctl.output(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
               std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
}

}  // namespace

void get_context(Context& /*context*/, Ioctl& ioctl) { describe_context(ioctl, UVERBS_ATTR_UHW_OUT); }

// The two methods number their other attributes alike.
void query_context(Context& /*context*/, Ioctl& ioctl) {
  describe_context(ioctl, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX);
}

void query_device(Context& context, Ioctl& ioctl) {
  // libibverbs probes for the ioctl interface with this command, and no buffers.
  require(ioctl.has(UVERBS_ATTR_CORE_OUT), ENOSPC, "no room for the reply");
  ib_uverbs_ex_query_device_resp reply{};
  ib_uverbs_query_device_resp& device = reply.base;
  device.fw_ver = kFirmware[0] << 32 | kFirmware[1] << 16 | kFirmware[2];
  device.node_guid = device.sys_image_guid = std::bit_cast<std::uint64_t>(nic::guid_of(context.nic().id()));
  device.max_mr_size = UINT64_MAX;
  device.page_size_cap = ~std::uint64_t{0xfff};
  device.vendor_id = kIeeeVendor;
  device.vendor_part_id = context.nic().spec().profile.pci_device;
  device.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                            IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
                            IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  device.max_qp = 1U << kLogMostQps;
  device.max_qp_wr = nic::kMostQueueEntries;
  device.max_sge = device.max_sge_rd = 30;
  device.max_cq = device.max_mr = device.max_mw = 1U << 24;
  device.max_cqe = nic::kMostCqes - 1;
  device.max_srq = 1U << 23;
  device.max_srq_wr = nic::kMostQueueEntries - 1;
  device.max_srq_sge = nic::kLargestReceiveWqe / 16 - 1;
  device.max_pd = 1U << 23;
  device.max_ah = INT32_MAX;
  device.max_qp_rd_atom = device.max_qp_init_rd_atom = nic::kMostReads;
  device.max_res_rd_atom = nic::kMostReads * device.max_qp;
  device.atomic_cap = IBV_ATOMIC_HCA;
  device.max_mcast_grp = 1U << 21;
  device.max_mcast_qp_attach = nic::kMostQpsInGroup;
  device.max_total_mcast_qp_attach = device.max_mcast_grp * nic::kMostQpsInGroup;
  reply.timestamp_mask = INT64_MAX;
  reply.hca_core_clock = kCoreClockKhz;
  device.max_pkeys = 1;
  device.local_ca_ack_delay = 16;
  device.phys_port_cnt = 1;
  reply.device_cap_flags_ex = device.device_cap_flags;
  reply.response_length =
      static_cast<std::uint32_t>(std::min(sizeof reply, ioctl.capacity(UVERBS_ATTR_CORE_OUT)));
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
  ioctl.output_bytes(UVERBS_ATTR_UHW_OUT, {});
}

void query_port(Context& context, Ioctl& ioctl) {
  require(ioctl.value(UVERBS_ATTR_QUERY_PORT_PORT_NUM) == 1, EINVAL, "no such port");
  const fabric::Port& link = context.nic().port();
  ib_uverbs_query_port_resp_ex reply{};
  ib_uverbs_query_port_resp& port = reply.legacy_resp;
  port.max_msg_sz = nic::kLargestMessage;
  port.gid_tbl_len = gid_table_size(context.nic());
  port.pkey_tbl_len = 1;
  port.state = link.up() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.phys_state = link.up() ? 5 : 3;  // LinkUp, or Disabled
  port.max_mtu = IBV_MTU_4096;
  port.active_mtu = static_cast<std::uint8_t>(std::countr_zero(context.nic().spec().mtu / 128));
  port.active_width = port_speed(link.link().rate).width;
  port.active_speed = port_speed(link.link().rate).speed;
  if (context.nic().is_infiniband()) {
    port.port_cap_flags = port_capabilities(true);
    port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    port.lid = nic::lid_of(context.nic().id());
    port.sm_lid = nic::lid_of(0);
    port.max_vl_num = 4;  // the code for VL0 to VL7
    port.subnet_timeout = 18;
  } else {
    port.port_cap_flags = port_capabilities(false);
    port.link_layer = IBV_LINK_LAYER_ETHERNET;
    port.flags = IBV_QPF_GRH_REQUIRED;
  }
  ioctl.output(UVERBS_ATTR_QUERY_PORT_RESP, reply);
}

void query_gid_entry(Context& context, Ioctl& ioctl) {
  const std::uint64_t index = ioctl.value(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  require(ioctl.value(UVERBS_ATTR_QUERY_GID_ENTRY_PORT) == 1 && index < gid_table_size(context.nic()), EINVAL,
          "no such port or index");
  const std::optional<nic::GidKind> kind = context.nic().gids().at(index);
  if (!kind) throw nic::CommandError(ENODATA, "the entry is empty");
  ioctl.output(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
               gid_entry(context, static_cast<std::uint32_t>(index), *kind));
}

void query_gid_table(Context& context, Ioctl& ioctl) {
  std::vector<ib_uverbs_gid_entry> table;
  for (std::uint32_t index = 0; index < context.nic().gids().end(); ++index) {
    if (const auto kind = context.nic().gids().at(index)) table.push_back(gid_entry(context, index, *kind));
  }
  const auto bytes = std::as_bytes(std::span(table));
  require(ioctl.value(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE) == sizeof(ib_uverbs_gid_entry) &&
              ioctl.capacity(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES) >= bytes.size(),
          EINVAL, "no room for the table");
  ioctl.output_bytes(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, bytes);
  ioctl.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, std::uint64_t{table.size()});
}

}  // namespace verbatim::kernel::uverbs
