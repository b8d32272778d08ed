#pragma once

#include <filesystem>

#include "emu/nic/nic.hpp"

namespace verbatim::process {

// Writes under `root` the parts of /sys and /dev by which programs find a host's NIC.
void write_sysfs(const std::filesystem::path& root, const nic::Nic& nic);

}  // namespace verbatim::process
