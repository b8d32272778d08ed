#pragma once

#include <cstdint>
#include <filesystem>

#include "emu/machine/cluster.hpp"

namespace verbatim::process {

// Writes under `root` the parts of /sys and /dev by which programs find a host's NICs, and its PCI tree.
void write_sysfs(const std::filesystem::path& root, machine::Cluster& cluster, std::uint32_t host);

}  // namespace verbatim::process
