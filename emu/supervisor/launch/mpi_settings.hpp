// Lets an unmodified mpirun or mpiexec start its ranks on the emulated hosts. The settings tell Open MPI and
// MPICH what a cluster's administrator would: the hosts, with one slot for each GPU, and how to start a
// process on a host.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "emu/machine/cluster.hpp"

namespace verbatim::supervisor {

// Writes the host files into `folder`, and returns the environment variables. `remote_shell` is the program
// that the launchers run instead of ssh.
std::map<std::string, std::string> prepare_mpi_settings(const machine::Cluster& cluster,
                                                        const std::filesystem::path& folder,
                                                        const std::filesystem::path& remote_shell);

}  // namespace verbatim::supervisor
