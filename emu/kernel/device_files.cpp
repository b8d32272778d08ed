#include "emu/kernel/device_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>

#include "emu/kernel/cm/channel.hpp"
#include "emu/kernel/uverbs/context.hpp"
#include "emu/kernel/uverbs/dispatch.hpp"
#include "emu/machine/doorbell_window.hpp"

namespace verbatim::kernel {
namespace {

// A position within a file that a process has mapped.
struct MappedPosition {
  ino_t inode;
  std::uint64_t offset;
};

// A process maps device pages with a plain mmap, so only this machine's own kernel knows what is at an
// address.
std::optional<MappedPosition> find_mapping(pid_t pid, memory::Address address) {
  std::ifstream maps(fmt::format("/proc/{}/maps", pid));
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    constexpr const char* kFormat = "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these numbers
    const int fields_read = std::sscanf(line.c_str(), kFormat, &start, &end, &offset, &inode);
    if (fields_read == 4 && start <= address && address < end)
      return MappedPosition{.inode = inode, .offset = offset + (address - start)};
  }
  return std::nullopt;
}

FileDescriptor duplicate(const FileDescriptor& file) {
  return FileDescriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace

DeviceFiles::DeviceFiles(Kernel& kernel, std::uint32_t host, memory::AddressSpace& space,
                         ProcessCallbacks callbacks)
    : kernel_(kernel), host_(host), space_(space), callbacks_(std::move(callbacks)) {}

DeviceFiles::~DeviceFiles() = default;

FileDescriptor DeviceFiles::open_uverbs(std::uint64_t nic_index) {
  uverbs::Driver& driver = kernel_.uverbs_driver();
  const std::uint32_t nics_per_host = driver.cluster.host_spec().nics;
  nic::require(nic_index < nics_per_host, ENOENT, "the host has no NIC with that index");
  const auto nic_id = static_cast<fabric::HostId>(host_ * nics_per_host + nic_index);
  contexts_.push_back(std::make_unique<uverbs::Context>(driver, nic_id, space_, callbacks_));
  return duplicate(contexts_.back()->pages().file());
}

FileDescriptor DeviceFiles::open_rdma_cm() {
  channels_.push_back(
      std::make_unique<cm::Channel>(kernel_.connection_manager(), host_, space_, callbacks_.on_event));
  return duplicate(channels_.back()->file());
}

void DeviceFiles::close(ino_t inode) {
  const auto channel = std::ranges::find(channels_, inode, &cm::Channel::inode);
  if (channel != channels_.end()) {
    channels_.erase(channel);
    return;
  }
  const auto context = std::ranges::find(contexts_, inode, &uverbs::Context::inode);
  nic::require(context != contexts_.end(), ENOTTY, "the process has not opened that device");
  contexts_.erase(context);
}

DeviceFiles::IoctlResult DeviceFiles::ioctl(ino_t inode, memory::Address header) {
  const auto context = std::ranges::find(contexts_, inode, &uverbs::Context::inode);
  nic::require(context != contexts_.end(), ENOTTY, "the file is not a uverbs device of this process");
  uverbs::Ioctl call(space_, header);
  uverbs::dispatch(**context, call);
  return {.new_descriptor = call.release_descriptor(), .descriptor_address = call.descriptor_address()};
}

void DeviceFiles::write(ino_t inode, memory::Address command, std::uint64_t size) {
  const auto channel = std::ranges::find(channels_, inode, &cm::Channel::inode);
  // Linux also returns EACCES when a forked child writes to a channel that its parent opened.
  nic::require(channel != channels_.end(), EACCES, "the file is not a CM channel of this process");
  (*channel)->execute(command, size);
}

bool DeviceFiles::poll_doorbells(Time* cpu_busy_until) {
  bool any_rang = false;
  for (const auto& context : contexts_) {
    context->update_clock_pages();
    any_rang |= context->poll_doorbells(cpu_busy_until);
  }
  return any_rang;
}

bool DeviceFiles::deliver_events() {
  bool any_delivered = false;
  for (const auto& context : contexts_) any_delivered |= context->events().deliver();
  for (const auto& channel : channels_) any_delivered |= channel->deliver_events();
  return any_delivered;
}

std::unique_ptr<memory::MmioDevice> DeviceFiles::doorbell_at(memory::Address address) const {
  constexpr std::uint64_t kUarBytes = machine::DoorbellWindow::kPageSize;
  const std::optional<MappedPosition> position = find_mapping(space_.pid(), address);
  if (!position) return nullptr;
  const auto context = std::ranges::find(contexts_, position->inode, &uverbs::Context::inode);
  if (context == contexts_.end()) return nullptr;
  const std::uint64_t page_offset = position->offset - position->offset % kUarBytes;
  const std::optional<std::uint32_t> uar = (*context)->pages().uar_at(page_offset);
  if (!uar) return nullptr;
  return std::make_unique<machine::DoorbellWindow>((*context)->nic(), *uar, address % kUarBytes);
}

bool DeviceFiles::has_work_in_flight() const {
  const auto is_busy = [&](const nic::QueuePair* qp) {
    return qp->spec().space == &space_ && qp->has_work_in_flight();
  };
  return std::ranges::any_of(
      contexts_, [&](const auto& context) { return std::ranges::any_of(context->nic().qps(), is_busy); });
}

}  // namespace verbatim::kernel
