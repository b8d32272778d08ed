// Decides which paths are redirected into the host tree, the folder in which the simulator keeps an emulated
// host's versions of some files in /sys, /dev, /proc and /etc. Host N's tree is hostN in the run's folder.
#include "emu/preload/files/redirection.hpp"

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
#include "emu/preload/environment.hpp"
#include "emu/preload/journal.hpp"
#include "emu/preload/network/interfaces.hpp"

namespace verbatim::preload {
namespace {

using protocol::EntryKind;

constexpr std::string_view kUverbsDevicePrefix = "/dev/infiniband/uverbs";
constexpr std::string_view kInterfacesFolder = "/sys/class/net/";

constexpr auto kRdmaPathPrefixes =
    std::to_array<std::string_view>({"/sys/class/infiniband", "/dev/infiniband", "/sys/class/misc/rdma_cm"});
// The real machine's versions of these files are always hidden. They identify the machine, or say whether its
// NICs can reach GPU memory.
constexpr auto kMachinePaths = std::to_array<std::string_view>(
    {"/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/hostname", "/etc/hostname", "/etc/machine-id",
     "/sys/module/nvidia_peermem", "/sys/module/nv_peer_mem", "/sys/kernel/mm/memory_peers"});
// Listings of these folders show only the emulated devices, but a real device can still be reached by its
// address. The emulated devices are under root bus 0x80 (see emu/kernel/sysfs/pci_tree.cpp).
constexpr auto kPciPaths =
    std::to_array<std::string_view>({"/sys/bus/pci", "/sys/class/pci_bus", "/sys/devices/pci0000:80"});

bool is_under(std::string_view name, std::span<const std::string_view> folders) {
  return std::ranges::any_of(folders, [&](std::string_view folder) {
    return name.starts_with(folder) && (name.size() == folder.size() || name[folder.size()] == '/');
  });
}

// Whether the path is about an emulated NIC, so that its content depends on the state of the NIC's port.
bool is_rdma_path(std::string_view name) {
  if (name.starts_with(kInterfacesFolder)) {
    name.remove_prefix(kInterfacesFolder.size());
    return find_interface(name.substr(0, name.find('/'))).has_value();
  }
  const auto has_prefix = [&](std::string_view prefix) { return name.starts_with(prefix); };
  const auto contains = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (std::ranges::any_of(kRdmaPathPrefixes, has_prefix)) return true;
  return is_under(name, kPciPaths) && (contains("/infiniband") || contains("/net/"));
}

bool is_in_host_tree(std::string_view name) {
  const std::string_view root = run_directory();
  return name.starts_with(root) && name.substr(root.size()).starts_with("/host");
}

enum class Location : std::uint8_t { kUnknown, kOutsideHostTree, kInHostTree };
std::atomic<Location> working_directory_location;

bool is_working_directory_in_host_tree() {
  if (working_directory_location == Location::kUnknown) {
    std::array<char, 256> name{};
    const bool is_inside = syscall(SYS_getcwd, name.data(), name.size()) > 0 && is_in_host_tree(name.data());
    working_directory_location = is_inside ? Location::kInHostTree : Location::kOutsideHostTree;
  }
  return working_directory_location == Location::kInHostTree;
}

// Has the simulator write the part of the host tree that never changes, once for each process. Returns the
// host's index.
std::uint64_t prepare_host_tree() {
  // The upper 32 bits are the process that asked, so that a forked child asks again. The lower 32 are the
  // host.
  static std::atomic<std::uint64_t> cached;
  const auto process = static_cast<std::uint64_t>(getpid());
  if (cached >> 32 != process) {
    const std::uint64_t host = call_simulator(make_request(Call::kPrepareHostTree)).values[0];
    cached = process << 32 | (host & UINT32_MAX);
  }
  return cached & UINT32_MAX;
}

// Has the simulator update the whole host tree, including the state of the NICs' ports. Returns the host's
// index. A launcher's daemon gets only the part without RDMA devices, because listing those would count as
// using them.
std::uint64_t refresh_host_tree() {
  if (is_launcher_daemon()) return prepare_host_tree();
  return call_simulator(make_request(Call::kRefreshHostTree)).values[0];
}

}  // namespace

RedirectedPath::RedirectedPath(const char* path, int directory_fd, std::optional<EntryKind> use)
    : path_(path) {
  // libc's headers declare paths as never null, but programs do pass null. `volatile` keeps the compiler from
  // removing the test.
  const char* const volatile checked = path;
  if (checked == nullptr || !is_under_simulator()) return;
  const std::string_view name = path;
  const int saved_errno = errno;
  if (name == "/proc/cpuinfo") {
    // With a simulated clock, the run has its own version, which gives the rate of the simulated rdtsc.
    std::snprintf(buffer_.data(), buffer_.size(), "%s/%s", run_directory(), protocol::kCpuInfoFileName);
    if (buffered_path_exists()) path_ = buffer_.data();
  } else if (name.starts_with('/') ? is_in_host_tree(name) : is_working_directory_in_host_tree()) {
    // The path already leads into the host tree, so it is not changed, but the tree may be out of date.
    refresh_host_tree();
  } else {
    redirect_if_emulated(name);
  }
  // Only paths that were not redirected are recorded as inputs of the run.
  if (path_ == path) record_in_journal(directory_fd, use);
  errno = saved_errno;
}

bool RedirectedPath::buffered_path_exists() const {
  return syscall(SYS_faccessat, AT_FDCWD, buffer_.data(), F_OK) == 0;
}

void RedirectedPath::redirect_if_emulated(std::string_view name) {
  const bool is_rdma = is_rdma_path(name);
  const bool is_pci = is_under(name, kPciPaths);
  const bool lists_interfaces = name == kInterfacesFolder || name == "/sys/class/net";
  const bool describes_machine = is_pci || lists_interfaces || is_under(name, kMachinePaths);
  const bool is_emulated = is_rdma || (describes_machine && current_host());
  if (!is_emulated) return;
  const unsigned long host = is_rdma ? refresh_host_tree() : prepare_host_tree();
  std::snprintf(buffer_.data(), buffer_.size(), "%s/host%lu%s", run_directory(), host, path_);
  const bool exists = buffered_path_exists();
  if (exists && name.starts_with(kUverbsDevicePrefix))
    device_ = static_cast<unsigned>(std::strtoul(path_ + kUverbsDevicePrefix.size(), nullptr, 10));
  if (exists && name == "/dev/infiniband/rdma_cm") device_ = protocol::kRdmaCmDevice;
  // A PCI path that the host tree lacks may name a real device, so it is left as it is.
  if (exists || !is_pci) path_ = buffer_.data();
}

void RedirectedPath::record_in_journal(int directory_fd, std::optional<EntryKind> use) {
  if (use) return journal_file(*use, directory_fd, path_);
  // The file's content cannot affect the program, but whether its folder exists can.
  const std::size_t last_slash = std::string_view(path_).rfind('/');
  if (last_slash == std::string_view::npos) return;
  std::snprintf(buffer_.data(), buffer_.size(), "%.*s", static_cast<int>(last_slash), path_);
  journal_file(EntryKind::kLookedUp, directory_fd, buffer_.data());
}

char* strip_host_tree_prefix(char* path) {
  if (path == nullptr || !is_under_simulator() || !is_in_host_tree(path)) return path;
  const char* const path_in_tree = std::strchr(path + std::strlen(run_directory()) + 1, '/');
  if (path_in_tree != nullptr) std::memmove(path, path_in_tree, std::strlen(path_in_tree) + 1);
  return path;
}

void forget_working_directory() { working_directory_location = Location::kUnknown; }

}  // namespace verbatim::preload
