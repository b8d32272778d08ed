#include "emu/preload/redirection.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

#include "emu/preload/channel.hpp"
#include "emu/preload/interfaces.hpp"
#include "emu/preload/journal.hpp"

namespace verbatim::preload {
namespace {

using protocol::Entry;

constexpr std::string_view kDevice = "/dev/infiniband/uverbs";
constexpr std::string_view kInterfaces = "/sys/class/net/";

constexpr auto kRdmaPaths =
    std::to_array<std::string_view>({"/sys/class/infiniband", "/dev/infiniband", "/sys/class/misc/rdma_cm"});
// The real machine's own never show through here.
constexpr auto kMachinePaths = std::to_array<std::string_view>(
    {"/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/hostname", "/etc/hostname", "/etc/machine-id",
     "/sys/module/nvidia_peermem", "/sys/module/nv_peer_mem", "/sys/kernel/mm/memory_peers"});
// Lists here show the emulated devices alone, but a real one can still be reached by its address.
constexpr auto kPciPaths =
    std::to_array<std::string_view>({"/sys/bus/pci", "/sys/class/pci_bus", "/sys/devices/pci0000:80"});

bool is_under(std::string_view name, std::span<const std::string_view> folders) {
  return std::ranges::any_of(folders, [&](std::string_view folder) {
    return name.starts_with(folder) && (name.size() == folder.size() || name[folder.size()] == '/');
  });
}

bool is_for_rdma(std::string_view name) {
  if (name.starts_with(kInterfaces)) {
    name.remove_prefix(kInterfaces.size());
    return find_interface(name.substr(0, name.find('/'))).has_value();
  }
  return std::ranges::any_of(kRdmaPaths, [&](std::string_view start) { return name.starts_with(start); }) ||
         (is_under(name, kPciPaths) && (name.find("/infiniband") != std::string_view::npos ||
                                        name.find("/net/") != std::string_view::npos));
}

bool is_in_tree(std::string_view name) {
  const std::string_view root = directory();
  return name.starts_with(root) && name.substr(root.size()).starts_with("/host");
}

enum class Place : std::uint8_t { kUnknown, kOutside, kInTree };
std::atomic<Place> working_directory;

bool works_in_tree() {
  if (working_directory == Place::kUnknown) {
    std::array<char, 256> name{};
    working_directory = syscall(SYS_getcwd, name.data(), name.size()) > 0 && is_in_tree(name.data())
                            ? Place::kInTree
                            : Place::kOutside;
  }
  return working_directory == Place::kInTree;
}

std::uint64_t describe_machine() {
  // In the upper half, which process has asked.
  static std::atomic<std::uint64_t> described;
  const auto self = static_cast<std::uint64_t>(getpid());
  if (described >> 32 != self)
    described = self << 32 | (call(request(Call::kDescribeMachine)).values[0] & UINT32_MAX);
  return described & UINT32_MAX;
}

std::uint64_t describe_with_ports() {
  return is_launchers_daemon() ? describe_machine() : call(request(Call::kDescribe)).values[0];
}

}  // namespace

Redirected::Redirected(const char* path, int at, std::optional<Entry> use) : path_(path) {
  // The C library's headers promise the compiler that no path is null, but callers have made no such
  // promise.
  const char* const volatile checked = path;
  if (checked == nullptr || directory() == nullptr) return;
  const std::string_view name = path;
  const int saved_errno = errno;
  if (name == "/proc/cpuinfo") {
    std::snprintf(buffer_.data(), buffer_.size(), "%s/%s", directory(), protocol::kCpuInfoName);
    if (exists()) path_ = buffer_.data();
  } else if (name.starts_with('/') ? is_in_tree(name) : works_in_tree()) {
    describe_with_ports();
  } else {
    redirect(name);
  }
  if (use && path_ == path) journal_file(*use, at, path);
  if (const std::size_t slash = name.rfind('/'); !use && path_ == path && slash != std::string_view::npos) {
    std::snprintf(buffer_.data(), buffer_.size(), "%.*s", static_cast<int>(slash), path);
    journal_file(Entry::kLookedUp, at, buffer_.data());
  }
  errno = saved_errno;
}

bool Redirected::exists() const { return syscall(SYS_faccessat, AT_FDCWD, buffer_.data(), F_OK) == 0; }

void Redirected::redirect(std::string_view name) {
  const bool rdma = is_for_rdma(name);
  const bool pci = is_under(name, kPciPaths);
  const bool lists_interfaces = name == kInterfaces || name == kInterfaces.substr(0, kInterfaces.size() - 1);
  if (!rdma && (!(pci || lists_interfaces || is_under(name, kMachinePaths)) || !own_host())) return;
  const unsigned long host = rdma ? describe_with_ports() : describe_machine();
  std::snprintf(buffer_.data(), buffer_.size(), "%s/host%lu%s", directory(), host, path_);
  const bool there = exists();
  if (there && name.starts_with(kDevice))
    device_ = static_cast<unsigned>(std::strtoul(path_ + kDevice.size(), nullptr, 10));
  if (there && name == "/dev/infiniband/rdma_cm") device_ = protocol::kConnectionManager;
  if (there || !pci) path_ = buffer_.data();
}

char* as_on_host(char* path) {
  if (path == nullptr || directory() == nullptr || !is_in_tree(path)) return path;
  const char* const inside = std::strchr(path + std::strlen(directory()) + 1, '/');
  if (inside != nullptr) std::memmove(path, inside, std::strlen(inside) + 1);
  return path;
}

void note_new_working_directory() { working_directory = Place::kUnknown; }

}  // namespace verbatim::preload
