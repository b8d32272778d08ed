// The verbs that describe the device, its port and its GID table, and those that set up a context. The
// answers advertise only features that the NIC model has. In attribute names, CORE is the part of a command
// that all drivers share, and UHW is the part that is specific to mlx5.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"
#include "emu/machine/doorbell_window.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::uverbs {
namespace {

ib_uverbs_gid_entry make_gid_entry(Context& context, std::uint32_t index, nic::GidKind kind) {
  const nic::Nic& nic = context.nic();
  ib_uverbs_gid_entry entry{};
  std::ranges::copy(nic::gid_of(nic.id(), kind), reinterpret_cast<std::uint8_t*>(entry.gid));
  entry.gid_index = index;
  entry.port_num = kPortNumber;
  if (nic.is_infiniband()) return entry;
  entry.gid_type = is_v2(kind) ? IB_UVERBS_GID_TYPE_ROCE_V2 : IB_UVERBS_GID_TYPE_ROCE_V1;
  const std::uint32_t index_in_host = nic.id() % context.cluster().host_spec().nics;
  entry.netdev_ifindex = protocol::kFirstInterfaceIndex + index_in_host;
  return entry;
}

std::uint32_t gid_table_size(const nic::Nic& nic) {
  constexpr std::uint32_t kInfiniBandGidTableSize = 8;
  return nic.is_infiniband() ? kInfiniBandGidTableSize : nic::kGidTableSize;
}

// An extensible reply says how many of its bytes fitted into the caller's buffer.
std::uint32_t response_length(const Ioctl& ioctl, Ioctl::AttributeId id, std::size_t reply_bytes) {
  return static_cast<std::uint32_t>(std::min(reply_bytes, ioctl.output_capacity(id)));
}

// GET_CONTEXT and QUERY_CONTEXT differ only in which attribute receives the mlx5 part of the reply.
void describe_context(Ioctl& ioctl, Ioctl::AttributeId mlx5_reply_id) {
  mlx5_ib_alloc_ucontext_resp reply{};
  reply.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET;
  reply.clock_info_versions = 1U << MLX5_IB_CLOCK_INFO_V1;
  reply.qp_tab_size = 1U << kLogMaxQps;
  // A BlueFlame register has two halves, which libmlx5 uses in turn.
  reply.bf_reg_size = 2 * machine::DoorbellWindow::kRegisterStride;
  reply.tot_bfregs = 0;  // This makes libmlx5 allocate UARs one at a time.
  reply.cache_line_size = 64;
  reply.max_sq_desc_sz = nic::kMaxSendWqeBytes;
  reply.max_rq_desc_sz = nic::kMaxReceiveWqeBytes;
  reply.max_send_wqebb = nic::kMaxQueueEntries;
  reply.max_recv_wr = nic::kMaxQueueEntries;
  reply.max_srq_recv_wr = nic::kMaxQueueEntries;
  reply.num_ports = 1;
  reply.response_length = response_length(ioctl, mlx5_reply_id, sizeof reply);
  reply.cqe_version = 1;
  reply.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
  reply.log_uar_size = kLogPageBytes;
  reply.num_uars_per_page = 1;
  ioctl.output(mlx5_reply_id, reply);
  ioctl.output(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, kCompletionVectorCount);
  ioctl.output(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
               std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
}

ib_uverbs_query_device_resp describe_device(const nic::Nic& nic) {
  constexpr std::uint32_t kMaxSges = 30;
  ib_uverbs_query_device_resp device{};
  const auto [major, minor, subminor] = kFirmwareVersion;
  device.fw_ver = (major << 32) | (minor << 16) | subminor;
  device.node_guid = std::bit_cast<std::uint64_t>(nic::guid_of(nic.id()));
  device.sys_image_guid = device.node_guid;
  device.max_mr_size = UINT64_MAX;
  device.page_size_cap = ~(kPageBytes - 1);
  device.vendor_id = kMellanoxOui;
  device.vendor_part_id = nic.spec().profile.pci_device;
  device.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                            IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
                            IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  device.max_qp = 1U << kLogMaxQps;
  device.max_qp_wr = nic::kMaxQueueEntries;
  device.max_sge = kMaxSges;
  device.max_sge_rd = kMaxSges;
  device.max_cq = 1U << kLogMaxCqs;
  device.max_cqe = nic::kMaxCqes - 1;
  device.max_mr = 1U << kLogMaxMkeys;
  device.max_mw = 1U << kLogMaxMkeys;
  device.max_srq = 1U << kLogMaxSrqs;
  device.max_srq_wr = nic::kMaxQueueEntries - 1;
  device.max_srq_sge = nic::kMaxReceiveWqeBytes / kWqeSegmentBytes - 1;
  device.max_pd = 1U << kLogMaxPds;
  device.max_ah = INT32_MAX;
  device.max_qp_rd_atom = nic::kMaxReads;
  device.max_qp_init_rd_atom = nic::kMaxReads;
  device.max_res_rd_atom = nic::kMaxReads * device.max_qp;
  device.atomic_cap = IBV_ATOMIC_HCA;
  device.max_mcast_grp = 1U << 21;
  device.max_mcast_qp_attach = nic::kMaxQpsInGroup;
  device.max_total_mcast_qp_attach = device.max_mcast_grp * nic::kMaxQpsInGroup;
  device.max_pkeys = 1;
  device.local_ca_ack_delay = 16;  // means 4.096 us * 2^16
  device.phys_port_cnt = 1;
  return device;
}

}  // namespace

void get_context(Context& /*context*/, Ioctl& ioctl) { describe_context(ioctl, UVERBS_ATTR_UHW_OUT); }

void query_context(Context& /*context*/, Ioctl& ioctl) {
  describe_context(ioctl, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX);
}

void query_device(Context& context, Ioctl& ioctl) {
  // libibverbs detects the ioctl interface by sending this command without buffers, and expects ENOSPC.
  require(ioctl.has(UVERBS_ATTR_CORE_OUT), ENOSPC, "there is no buffer for the reply");
  ib_uverbs_ex_query_device_resp reply{};
  reply.base = describe_device(context.nic());
  reply.timestamp_mask = INT64_MAX;
  reply.hca_core_clock = kCoreClockKhz;
  reply.device_cap_flags_ex = reply.base.device_cap_flags;
  reply.response_length = response_length(ioctl, UVERBS_ATTR_CORE_OUT, sizeof reply);
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
  ioctl.output_zeros(UVERBS_ATTR_UHW_OUT);
}

void query_port(Context& context, Ioctl& ioctl) {
  // These codes are from the PortInfo attribute of the InfiniBand specification.
  constexpr std::uint8_t kPhysicalStateDisabled = 3;
  constexpr std::uint8_t kPhysicalStateLinkUp = 5;
  constexpr std::uint8_t kVl0ToVl7 = 4;

  require(ioctl.value(UVERBS_ATTR_QUERY_PORT_PORT_NUM) == kPortNumber, EINVAL, "the port does not exist");
  nic::Nic& nic = context.nic();
  const bool is_up = nic.port().is_up();
  const PortSpeed speed = nearest_port_speed(nic.port().link().rate);
  ib_uverbs_query_port_resp_ex reply{};
  ib_uverbs_query_port_resp& port = reply.legacy_resp;
  port.max_msg_sz = nic::kMaxMessageBytes;
  port.gid_tbl_len = gid_table_size(nic);
  port.pkey_tbl_len = 1;
  port.state = is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.phys_state = is_up ? kPhysicalStateLinkUp : kPhysicalStateDisabled;
  port.max_mtu = IBV_MTU_4096;
  port.active_mtu = mtu_bytes_to_code(nic.spec().mtu);
  port.active_width = speed.width;
  port.active_speed = speed.lane_speed;
  port.port_cap_flags = port_capability_flags(nic.is_infiniband());
  if (nic.is_infiniband()) {
    port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    port.lid = nic::lid_of(nic.id());
    port.sm_lid = nic::lid_of(kSubnetManagerNic);
    port.max_vl_num = kVl0ToVl7;
    port.subnet_timeout = 18;  // means 4.096 us * 2^18
  } else {
    port.link_layer = IBV_LINK_LAYER_ETHERNET;
    port.flags = IBV_QPF_GRH_REQUIRED;
  }
  ioctl.output(UVERBS_ATTR_QUERY_PORT_RESP, reply);
}

// Every field of this reply describes an embedded switch, which the emulated NIC does not have.
void query_mlx5_port(Context& /*context*/, Ioctl& ioctl) {
  require(ioctl.input<std::uint32_t>(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM) == kPortNumber, EINVAL,
          "the port does not exist");
  ioctl.output_zeros(MLX5_IB_ATTR_QUERY_PORT);
}

void query_gid_entry(Context& context, Ioctl& ioctl) {
  const std::uint64_t index = ioctl.value(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  require(ioctl.value(UVERBS_ATTR_QUERY_GID_ENTRY_PORT) == kPortNumber, EINVAL, "the port does not exist");
  require(index < gid_table_size(context.nic()), EINVAL, "the index is beyond the GID table");
  const std::optional<nic::GidKind> kind = context.nic().gids().at(index);
  if (!kind) throw nic::CommandError(ENODATA, "the entry of the GID table is empty");
  ioctl.output(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
               make_gid_entry(context, static_cast<std::uint32_t>(index), *kind));
}

void query_gid_table(Context& context, Ioctl& ioctl) {
  std::vector<ib_uverbs_gid_entry> entries;
  for (std::uint32_t index = 0; index < context.nic().gids().end(); ++index) {
    const std::optional<nic::GidKind> kind = context.nic().gids().at(index);
    if (kind) entries.push_back(make_gid_entry(context, index, *kind));
  }
  const auto bytes = std::as_bytes(std::span(entries));
  require(ioctl.value(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE) == sizeof(ib_uverbs_gid_entry), EINVAL,
          "the caller expects entries of another size");
  require(ioctl.output_capacity(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES) >= bytes.size(), EINVAL,
          "the buffer is too small for the GID table");
  ioctl.output_bytes(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, bytes);
  ioctl.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, std::uint64_t{entries.size()});
}

void open_async_event_file(Context& context, Ioctl& ioctl) {
  ioctl.output_descriptor(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                          context.events().open_file(EventFileKind::kAsync));
}

void allocate_uar(Context& context, Ioctl& ioctl) {
  const DevicePages::Uar uar = context.pages().allocate_uar();
  const Handle handle = context.objects().add(
      {.kind = ObjectKind::kUar, .number = uar.number, .uar_file_offset = uar.file_offset});
  ioctl.output_handle(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, handle);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uar.file_offset);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, kPageBytes);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar.number);
}

void destroy_uar(Context& context, Ioctl& ioctl) {
  const Handle handle = ioctl.value(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
  const std::uint64_t file_offset = context.objects().get(handle).uar_file_offset;
  context.objects().destroy(handle, ObjectKind::kUar);
  context.pages().free_uar(file_offset);
}

}  // namespace verbatim::kernel::uverbs
