#include "emu/kernel/uverbs/context.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <atomic>

#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using Kind = Object::Kind;
using machine::DoorbellWindow;

using FileKind = Events::FileKind;

constexpr std::uint64_t kPage = DoorbellWindow::kPageSize;
constexpr std::uint64_t kMostPages = 1 << 16;
// The provider knows the offsets of the clock's two pages, which lie below this one.
constexpr std::uint64_t kFirstUarPage = 1 << 12;

constexpr unsigned key(unsigned object, unsigned method) { return object << 16 | method; }

}  // namespace

Context::Context(Driver& driver, fabric::HostId host, memory::AddressSpace& space,
                 std::function<void(const std::string&)> refused, std::function<void()> raised)
    : driver_(driver),
      nic_(driver.cluster.nic(host)),
      space_(space),
      refused_(std::move(refused)),
      file_(memfd_create("verbatim-uverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING)),
      events_(std::move(raised)),
      objects_(nic_) {
  // Sealed, so that the process cannot cut the file from under the simulator's own mappings.
  struct stat status {};
  require(ftruncate(file_.get(), kMostPages * kPage) == 0 &&
              fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
              fstat(file_.get(), &status) == 0,
          ENOMEM, "no file for the doorbell pages");
  inode_ = status.st_ino;
  core_clock_ = map_page(std::uint64_t{MLX5_IB_MMAP_CORE_CLOCK} * 256 * kPage);
  clock_info_ = map_page(std::uint64_t{MLX5_IB_MMAP_CLOCK_INFO} * 256 * kPage);
  show_time();
  nic_.subscribe(events_);
}

std::shared_ptr<std::uint64_t> Context::map_page(std::uint64_t offset) const {
  void* const words =
      mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), static_cast<off_t>(offset));
  require(words != MAP_FAILED, ENOMEM, "a page of the device cannot be mapped");
  return {static_cast<std::uint64_t*>(words), [](void* page) { munmap(page, kPage); }};
}

// The second page pairs a timestamp with the time of day. Readers try again while its count is odd.
void Context::show_time() {
  const auto now = std::chrono::floor<std::chrono::nanoseconds>(nic_.now());
  const auto cycles = static_cast<std::uint64_t>(now.count());
  std::atomic_ref(*core_clock_).store(htobe64(cycles), std::memory_order_relaxed);
  const std::chrono::nanoseconds day =
      driver_.epoch ? *driver_.epoch + now : std::chrono::system_clock::now().time_since_epoch();
  auto& info = *reinterpret_cast<mlx5_ib_clock_info*>(clock_info_.get());
  const std::atomic_ref count(info.sign);
  ++count;
  info.nsec = static_cast<std::uint64_t>(day.count());
  info.cycles = cycles;
  info.mult = 1;
  info.mask = INT64_MAX;
  ++count;
}

EventFile* Context::async_file(const Ioctl& ioctl, Ioctl::Id id) {
  return ioctl.has(id) ? &events_.file(FileKind::kAsync, space_.pid(), ioctl.value(id))
                       : events_.first_async_file();
}

void Context::require_pinnable(memory::Address address, std::uint64_t size, bool writable) const {
  const memory::Region* region = space_.find(address, 1);
  require(space_.pinnable(address, size, writable) &&
              (region == nullptr || !region->on_gpu || driver_.cluster.host().gpu_memory),
          EFAULT, "the memory is not mapped");
}

memory::Address Context::pin_dma_buf(std::uint64_t descriptor, std::uint64_t offset,
                                     std::uint64_t size) const {
  const std::string path = fmt::format("/proc/{}/fd/{}", space_.pid(), static_cast<std::int32_t>(descriptor));
  struct stat status {};
  require(stat(path.c_str(), &status) == 0, EBADF, "no such descriptor");
  const Descriptor file(S_ISREG(status.st_mode) ? open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1);
  protocol::DmaBuf range{};
  require(pread(file.get(), &range, sizeof range, 0) == sizeof range && range.mark == protocol::DmaBuf::kMark,
          EINVAL, "the descriptor is no dma-buf of a virtual GPU");
  require(size > 0 && offset <= range.size && size <= range.size - offset, EINVAL,
          "it reaches past the dma-buf");
  const memory::Region* region = space_.find(range.address + offset, size);
  require(region != nullptr && region->on_gpu && driver_.cluster.host().dma_buf, EFAULT,
          "the dma-buf holds no GPU memory");
  return range.address + offset;
}

void Context::refuse(const std::string& feature) {
  refused_(feature);
  throw nic::CommandError(EOPNOTSUPP, "not implemented");
}

std::optional<std::uint32_t> Context::uar_at(std::uint64_t offset) const {
  const auto page = pages_.find(offset);
  return page != pages_.end() ? std::optional(page->second.uar) : std::nullopt;
}

bool Context::take_doorbells(Time* cpu_free) {
  constexpr std::size_t kArmRegister = 0x20;  // one for all CQs
  bool any = false;
  for (const auto& [offset, page] : pages_) {
    bool rung = false;
    bool blueflame = false;
    for (std::uint64_t index = 0; index < DoorbellWindow::kRegisters; ++index) {
      const auto take = [&, words = page.words.get()](std::uint64_t at) {
        const std::atomic_ref word(
            words[(DoorbellWindow::kFirstRegister + index * DoorbellWindow::kRegisterStride) / 8 + at]);
        return word.load() != 0 && word.exchange(0) != 0;
      };
      if (!take(0)) continue;
      rung = true;
      // Only a BlueFlame copy goes on to the WQE's second segment, which begins with an address or a length.
      blueflame = take(2) || blueflame;
    }
    if (rung) nic_.doorbell_page(page.uar, blueflame, cpu_free);
    const std::atomic_ref arming(page.words.get()[kArmRegister / 8]);
    check_arming_ = (arming.load() != 0 && arming.exchange(0) != 0) || check_arming_;
    any = any || rung;
  }
  if (std::exchange(check_arming_, false)) {
    for (const std::uint32_t cq : events_.cqs_with_channels())
      check_arming_ = nic_.cq(cq).notify_if_armed() || check_arming_;
  }
  return any;
}

void Context::allocate_uar(Ioctl& ioctl) {
  std::uint64_t offset = kFirstUarPage * kPage;
  while (pages_.contains(offset)) offset += kPage;
  require(offset < kMostPages * kPage, ENOMEM, "no doorbell page is left");
  const std::uint32_t uar = nic_.allocate_uar();
  pages_.insert({offset, {uar, map_page(offset)}});
  ioctl.output_handle(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE,
                      objects_.add({.kind = Kind::kUar, .number = uar, .address = offset}));
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, offset);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, kPage);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar);
}

void Context::destroy_uar(Ioctl& ioctl) {
  const Handle handle = ioctl.value(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
  const std::uint64_t offset = objects_.get(handle).address;
  objects_.destroy(handle, Kind::kUar);
  pages_.erase(offset);
}

// Every destroy method has its handle first, and its counts of events second.
void Context::destroy(Ioctl& ioctl, Kind kind, Ioctl::Id handle) {
  const std::uint32_t number = objects_.get(ioctl.value(handle), kind).number;
  require(kind != Kind::kQp || !nic_.is_attached(number), EBUSY, "the QP is in a multicast group");
  objects_.destroy(ioctl.value(handle), kind);
  const ib_uverbs_destroy_cq_resp counts = events_.remove(kind, number, ioctl.value(handle));
  if (kind == Kind::kCq) return ioctl.output(handle + 1, counts);
  ioctl.output(handle + 1, counts.async_events_reported);
}

// The older commands, which the kernel still takes inside an ioctl.
void Context::execute_write(Ioctl& ioctl) {
  const std::uint64_t command = ioctl.value(UVERBS_ATTR_WRITE_CMD) & IB_USER_VERBS_CMD_COMMAND_MASK;
  switch (command) {
    case IB_USER_VERBS_CMD_QUERY_DEVICE: return query_device(*this, ioctl);
    case IB_USER_VERBS_CMD_ALLOC_PD: return allocate_pd(*this, ioctl);
    case IB_USER_VERBS_CMD_REG_MR: return register_memory(*this, ioctl);
    case IB_USER_VERBS_CMD_CREATE_AH: return create_address_handle(*this, ioctl);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(*this, ioctl);
    case IB_USER_VERBS_CMD_QUERY_QP: return query_qp(*this, ioctl);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
      return ioctl.output_descriptor_within(UVERBS_ATTR_CORE_OUT, events_.open(FileKind::kCompletion));
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(*this, ioctl);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(*this, ioctl);
    case IB_USER_VERBS_CMD_OPEN_XRCD: return open_xrcd(*this, ioctl);
    case IB_USER_VERBS_CMD_OPEN_QP: return open_qp(*this, ioctl);
    case IB_USER_VERBS_CMD_ALLOC_MW: return allocate_window(*this, ioctl);
    case IB_USER_VERBS_CMD_REREG_MR: return reregister_memory(*this, ioctl);
    case IB_USER_VERBS_CMD_RESIZE_CQ: return resize_cq(*this, ioctl);
    case IB_USER_VERBS_CMD_ATTACH_MCAST: return change_membership(*this, ioctl, true);
    case IB_USER_VERBS_CMD_DETACH_MCAST: return change_membership(*this, ioctl, false);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW: refuse("flow steering");
    case IB_USER_VERBS_EX_CMD_CREATE_WQ: refuse("a work queue for RSS");
    case IB_USER_VERBS_EX_CMD_MODIFY_CQ: refuse("CQ moderation");
    default: refuse(fmt::format("uverbs command {}", command));
  }
}

void Context::execute(Ioctl& ioctl) {
  switch (key(ioctl.object(), ioctl.method())) {
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE): return execute_write(ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT): return get_context(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT): return query_context(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT):  // all that it tells is about an e-switch
      require(ioctl.input<std::uint32_t>(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM) == 1, EINVAL, "no such port");
      return ioctl.output_bytes(MLX5_IB_ATTR_QUERY_PORT, {});
    case key(UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY):
      return ioctl.output(MLX5_IB_ATTR_QUERY_PD_RESP_PDN,
                          objects_.number(ioctl.value(MLX5_IB_ATTR_QUERY_PD_HANDLE), Kind::kPd));
    case key(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR): return register_dma_buf(*this, ioctl);
    case key(UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR): return query_memory(*this, ioctl);
    case key(UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY): return destroy(ioctl, Kind::kMemoryWindow);
    case key(UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY): return destroy(ioctl, Kind::kXrcd);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT): return query_port(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY): return query_gid_entry(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE): return query_gid_table(*this, ioctl);
    case key(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC):
      return ioctl.output_descriptor(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, events_.open(FileKind::kAsync));
    case key(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE): return create_cq(*this, ioctl);
    case key(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE): return create_qp(*this, ioctl);
    case key(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE): return create_srq(*this, ioctl);
    case key(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY): return destroy(ioctl, Kind::kSrq);
    case key(UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY): return destroy(ioctl, Kind::kPd);
    case key(UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY): return destroy(ioctl, Kind::kMemoryRegion);
    case key(UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY): return destroy(ioctl, Kind::kAddressHandle);
    case key(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY): return destroy(ioctl, Kind::kCq);
    case key(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY): return destroy(ioctl, Kind::kQp);
    case key(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC): return allocate_uar(ioctl);
    case key(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY): return destroy_uar(ioctl);
    case key(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER): return devx_general(*this, ioctl);
    case key(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN):
      return ioctl.output(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, 7U);
    case key(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG): return devx_register_umem(*this, ioctl);
    case key(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG):
      return destroy(ioctl, Kind::kUmem, MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
    case key(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE): return devx_create(*this, ioctl);
    case key(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY):
    case key(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY):
      return devx_modify_or_query(*this, ioctl);
    case key(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY):
      return destroy(ioctl, objects_.get(ioctl.value(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE)).kind,
                     MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
    case key(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC): {
      const bool bare = (ioctl.input<std::uint32_t>(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS) &
                         MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA) != 0;
      return ioctl.output_descriptor(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE,
                                     events_.open(bare ? FileKind::kDevxCookies : FileKind::kDevxEntries));
    }
    case key(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT): return devx_subscribe(*this, ioctl);
    // What a kernel says of a method that it does not know. libibverbs then tries the older command, if any.
    default: throw nic::CommandError(EPROTONOSUPPORT, "no such method");
  }
}

}  // namespace verbatim::kernel::uverbs
