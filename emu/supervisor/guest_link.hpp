// Joins an outlet to the Unix socket of QEMU's `-netdev stream`, on which each frame follows its length. QEMU
// may start later, and may start again; until it listens, frames are lost.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "emu/machine/external_host.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

class GuestLink {
 public:
  GuestLink(std::string path, machine::ExternalHost& outlet);
  GuestLink(const GuestLink&) = delete;
  GuestLink& operator=(const GuestLink&) = delete;

  const std::string& path() const { return path_; }
  bool has_connected() const { return has_connected_; }
  // Negative while there is no connection.
  int descriptor() const { return socket_.get(); }
  // Moves what can be moved, both ways. Returns whether anything came in.
  bool exchange();

 private:
  void connect();

  std::string path_;
  machine::ExternalHost& outlet_;
  Descriptor socket_;
  bool has_connected_ = false;
  std::chrono::steady_clock::time_point next_try_;
  std::vector<std::uint8_t> inbound_;
  std::vector<std::uint8_t> outbound_;
};

}  // namespace verbatim::supervisor
