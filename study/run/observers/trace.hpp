// Writes a timeline in the JSON form of the Trace Event Format, which Perfetto opens. Each rank and each
// switch is a process there, and each QP and port a thread.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "emu/machine/cluster.hpp"
#include "study/output/output_file.hpp"

namespace verbatim::study {

class Trace final : public fabric::Observer, public nic::Observer, public gpu::Observer {
 public:
  Trace(OutputFile& file, machine::Cluster& cluster, const fabric::Topology& topology);
  void finish();

  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;
  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void cnp_received(const nic::QueuePair& qp) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;
  void started(const gpu::Launch& launch) override;
  void ended(const gpu::Launch& launch, bool whole) override;

 private:
  struct Track {
    std::uint32_t process;
    std::uint32_t thread;
  };
  // Spans may overlap without nesting, so they are the format's asynchronous events.
  struct Span {
    std::string category;
    std::string name;
    Track track;
  };
  struct Sample {
    Time time{};
    std::uint64_t bytes = 0;
  };

  Track rank_track(std::uint32_t rank, std::uint32_t thread, const std::string& name);
  Track track_of(const nic::QueuePair& qp);
  Track track_of(const fabric::Port& port);
  void name(Track track, const std::string& process, const std::string& thread);
  void write(const std::string& category, const std::string& name, char phase, Track track,
             const std::string& more);
  std::uint64_t begin(const Span& span, const std::string& arguments);
  void end(std::uint64_t span);

  OutputFile& file_;
  bool finished_ = false;
  machine::Cluster& cluster_;
  const fabric::Topology& topology_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> named_;
  std::uint64_t spans_ = 0;
  std::map<std::uint64_t, Span> open_;
  std::unordered_map<const gpu::Launch*, std::uint64_t> kernels_;
  std::map<std::pair<const fabric::Port*, unsigned>, std::uint64_t> pauses_;
  std::unordered_map<std::uint64_t, sim::Fifo<std::pair<nic::WqeIndex, std::uint64_t>>>
      wqes_;  // by NIC and QP
  std::unordered_map<const fabric::Port*, Sample> depths_;
};

}  // namespace verbatim::study
