// Writes a pcap file. Each packet is in it once, as it reached its host or was dropped; so is each pause
// frame.
#pragma once

#include <filesystem>
#include <fstream>

#include "emu/fabric/port.hpp"
#include "emu/nic/frame.hpp"

namespace verbatim::study {

class Capture {
 public:
  Capture(std::filesystem::path file, fabric::LinkLayer layer);

  void add(const fabric::Port& port, const fabric::Packet& packet);
  void add_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta);
  // Throws CannotRun if anything could not be written.
  void finish();

 private:
  void write(Time time, const nic::Frame& frame);

  std::filesystem::path file_;
  std::ofstream stream_;
  bool infiniband_;
};

}  // namespace verbatim::study
