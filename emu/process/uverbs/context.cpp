#include "emu/process/uverbs/context.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <atomic>

namespace verbatim::process::uverbs {
namespace {

using Kind = Object::Kind;
using machine::DoorbellWindow;

constexpr std::uint64_t kMostPages = 1 << 16;

constexpr unsigned key(unsigned object, unsigned method) { return object << 16 | method; }

}  // namespace

Context::Context(machine::Cluster& cluster, fabric::HostId host, memory::AddressSpace& space,
                 std::function<void(const std::string&)> refused, std::function<void()> raised)
    : cluster_(cluster),
      nic_(cluster.nic(host)),
      space_(space),
      refused_(std::move(refused)),
      file_(memfd_create("verbatim-uverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING)),
      events_(std::move(raised)),
      objects_(nic_) {
  // Sealed, so that the process cannot cut the file from under the simulator's own mappings.
  struct stat status {};
  require(ftruncate(file_.get(), kMostPages * DoorbellWindow::kPageSize) == 0 &&
              fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
              fstat(file_.get(), &status) == 0,
          ENOMEM, "no file for the doorbell pages");
  inode_ = status.st_ino;
  nic_.subscribe(events_);
}

void Context::require_pinnable(memory::Address address, std::uint64_t size) const {
  const memory::Region* region = space_.find(address, 1);
  require(
      space_.reachable(address, size) && (region == nullptr || !region->on_gpu || cluster_.host().gpu_memory),
      EFAULT, "the memory is not mapped");
}

void Context::refuse(const std::string& feature) {
  refused_(feature);
  throw nic::CommandError(EOPNOTSUPP, "not implemented");
}

std::optional<std::uint32_t> Context::uar_at(std::uint64_t offset) const {
  const auto page = pages_.find(offset);
  return page != pages_.end() ? std::optional(page->second.uar) : std::nullopt;
}

bool Context::take_doorbells() {
  constexpr std::size_t kArmRegister = 0x20;  // one for all CQs
  bool any = false;
  for (const auto& [offset, page] : pages_) {
    bool rung = false;
    for (std::uint64_t index = 0; index < DoorbellWindow::kRegisters; ++index) {
      const std::atomic_ref word(
          page.words.get()[(DoorbellWindow::kFirstRegister + index * DoorbellWindow::kRegisterStride) / 8]);
      rung = (word.load() != 0 && word.exchange(0) != 0) || rung;
    }
    if (rung) nic_.doorbell(page.uar);
    const std::atomic_ref arming(page.words.get()[kArmRegister / 8]);
    if (arming.load() != 0 && arming.exchange(0) != 0) {
      for (const std::uint32_t cq : events_.cqs_with_channels()) nic_.arm_doorbell(cq);
    }
    any = any || rung;
  }
  return any;
}

void Context::allocate_uar(Ioctl& ioctl) {
  constexpr std::uint64_t kSize = DoorbellWindow::kPageSize;
  std::uint64_t offset = 0;
  while (pages_.contains(offset)) offset += kSize;
  require(offset < kMostPages * kSize, ENOMEM, "no doorbell page is left");
  void* const words =
      mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), static_cast<off_t>(offset));
  require(words != MAP_FAILED, ENOMEM, "a doorbell page cannot be mapped");
  const std::uint32_t uar = nic_.allocate_uar();
  pages_[offset] = {uar, {static_cast<std::uint64_t*>(words), [](void* page) { munmap(page, kSize); }}};
  ioctl.output_handle(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE,
                      objects_.add({.kind = Kind::kUar, .number = uar, .address = offset}));
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, offset);
  ioctl.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, kSize);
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
  objects_.destroy(ioctl.value(handle), kind);
  const ib_uverbs_destroy_cq_resp counts = events_.remove(kind, number);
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
      return ioctl.output_descriptor_within(UVERBS_ATTR_CORE_OUT, events_.open_channel());
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(*this, ioctl);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(*this, ioctl);
    case IB_USER_VERBS_CMD_OPEN_XRCD: refuse("XRC");
    case IB_USER_VERBS_CMD_ALLOC_MW: refuse("a memory window");
    default: refuse(fmt::format("uverbs command {}", command));
  }
}

void Context::execute(Ioctl& ioctl) {
  switch (key(ioctl.object(), ioctl.method())) {
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE): return execute_write(ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT): return get_context(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT): return query_port(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY): return query_gid_entry(*this, ioctl);
    case key(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE): return query_gid_table(*this, ioctl);
    case key(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC):
      return ioctl.output_descriptor(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, events_.open_async_file());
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
    case key(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY): {
      const bool is_cq = objects_.get(ioctl.value(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE)).kind == Kind::kCq;
      return destroy(ioctl, is_cq ? Kind::kCq : Kind::kQp, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
    }
    // What a kernel says of a method that it does not know. libibverbs then tries the older command, if any.
    default: throw nic::CommandError(EPROTONOSUPPORT, "no such method");
  }
}

}  // namespace verbatim::process::uverbs
