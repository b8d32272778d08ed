#include "emu/kernel/kernel.hpp"

#include <fmt/core.h>

namespace verbatim::kernel {

Kernel::Kernel(machine::Cluster& cluster, std::filesystem::path directory, const bool& is_free_running)
    : cluster_(cluster),
      directory_(std::move(directory)),
      is_free_running_(is_free_running),
      uverbs_driver_{.cluster = cluster} {}

cm::Manager& Kernel::connection_manager() {
  if (!connection_manager_) connection_manager_.emplace(cluster_, is_free_running_);
  return *connection_manager_;
}

Sysfs& Kernel::sysfs(std::uint32_t host) {
  const std::filesystem::path root = directory_ / fmt::format("host{}", host);
  return sysfs_by_host_.try_emplace(host, root, cluster_, host).first->second;
}

}  // namespace verbatim::kernel
