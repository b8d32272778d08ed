// Writes a pcap file. Each packet is in it once, as it reached its host or was dropped; so is each pause
// frame.
#pragma once

#include "emu/fabric/link/port.hpp"
#include "emu/nic/port/frame.hpp"
#include "study/output/output_file.hpp"

namespace verbatim::study {

class Capture {
 public:
  Capture(OutputFile& file, fabric::LinkLayer layer);

  void add(const fabric::Port& port, const fabric::Packet& packet);
  void add_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta);

 private:
  void write(Time time, const nic::Frame& frame);

  OutputFile& file_;
  bool infiniband_;
};

}  // namespace verbatim::study
