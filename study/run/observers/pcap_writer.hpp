// Writes the pcap file of --pcap. Each packet appears once, at the time when it reached its host or was
// dropped. PFC pause frames appear too. RunMonitor decides what is written.
#pragma once

#include "emu/fabric/link/port.hpp"
#include "emu/nic/port/frame.hpp"
#include "study/output/output_file.hpp"

namespace verbatim::study {

class PcapWriter {
 public:
  PcapWriter(OutputFile& file, fabric::LinkLayer layer);

  void write_packet(const fabric::Port& port, const fabric::Packet& packet);
  void write_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta);

 private:
  void write_frame(Time time, const nic::Frame& frame);

  OutputFile& file_;
  bool is_infiniband_;
};

}  // namespace verbatim::study
