#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "emu/machine/cluster.hpp"

namespace verbatim::supervisor {

// What a cluster's own set-up would tell Open MPI and MPICH: the hosts, with a slot for each GPU, and how to
// start a process on one. It writes their lists into `folder`. Each variable is only a default.
std::map<std::string, std::string> launcher_settings(const machine::Cluster& cluster,
                                                     const std::filesystem::path& folder,
                                                     const std::filesystem::path& remote_shell);

}  // namespace verbatim::supervisor
