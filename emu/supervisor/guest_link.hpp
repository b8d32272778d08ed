// Connects a virtual machine (a guest) to the emulated fabric. It carries Ethernet frames between an
// ExternalHost, which is a fabric port that leads out of the simulator, and the Unix socket of QEMU's
// `-netdev stream`. QEMU may start later than the simulator, and may restart. Frames are dropped while it is
// not listening.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "emu/machine/external_host.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {

class GuestLink {
 public:
  GuestLink(std::string socket_path, machine::ExternalHost& external_host);
  GuestLink(const GuestLink&) = delete;
  GuestLink& operator=(const GuestLink&) = delete;

  const std::string& socket_path() const { return path_; }
  // Returns whether the link has ever been connected.
  bool has_connected() const { return has_connected_; }
  // Returns the socket's file descriptor, for poll(2), or a negative number while there is no connection.
  int descriptor() const { return socket_.get(); }
  // Sends and receives as much as it can without blocking. Returns whether any bytes arrived.
  bool exchange_frames();

 private:
  bool is_connected() const { return socket_.get() >= 0; }
  void try_to_connect();
  void enqueue_frame(const nic::Frame& frame);
  void send_queued_bytes();
  bool receive_bytes();
  void inject_complete_frames();

  std::string path_;
  machine::ExternalHost& external_host_;
  FileDescriptor socket_;
  bool has_connected_ = false;
  std::chrono::steady_clock::time_point next_connect_at_;
  std::vector<std::uint8_t> inbound_;
  std::vector<std::uint8_t> outbound_;
};

}  // namespace verbatim::supervisor
