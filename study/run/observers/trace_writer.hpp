// Implements --trace: writes a timeline in the JSON form of the Trace Event Format, which Perfetto opens.
// Each rank and each switch appears there as a process, and each QP and each port as a thread.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "emu/machine/cluster.hpp"
#include "study/output/output_file.hpp"
#include "study/run/observers/qp_record.hpp"

namespace verbatim::study {

class TraceWriter final : public fabric::Observer, public nic::Observer, public gpu::Observer {
 public:
  TraceWriter(OutputFile& file, machine::Cluster& cluster, const fabric::Topology& topology);
  // Ends all open spans and completes the file. Later events are ignored.
  void finish();

  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;
  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void cnp_received(const nic::QueuePair& qp) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;
  void started(const gpu::Launch& launch) override;
  void ended(const gpu::Launch& launch, bool has_completed) override;

 private:
  // The values of an event's "ph" field. Spans may overlap without nesting, so they are asynchronous events.
  enum class Phase : char { kAsyncBegin = 'b', kAsyncEnd = 'e', kCounter = 'C', kInstant = 'i' };

  // One row of the timeline.
  struct Track {
    std::uint32_t process;
    std::uint32_t thread;
    auto operator<=>(const Track&) const = default;
  };
  // Something with a duration: a WQE, a kernel or a pause.
  struct Span {
    std::string category;
    std::string name;
    Track track;
  };
  using SpanId = std::uint64_t;
  static constexpr SpanId kNoSpan = 0;

  struct OutstandingWqe {
    nic::WqeIndex index;
    SpanId span;
  };
  struct QueueSample {
    Time time{};
    std::uint64_t bytes = 0;
  };

  // These three write the track's names when it is first used.
  Track track_of_rank(std::uint32_t rank, std::uint32_t thread, const std::string& thread_name);
  Track track_of(const nic::QueuePair& qp);
  Track track_of(const fabric::Port& port);
  void write_track_names(Track track, const std::string& process_name, const std::string& thread_name);

  // `extra_fields` and `arguments` are JSON members without the surrounding braces.
  void write_event(const std::string& category, const std::string& name, Phase phase, Track track,
                   const std::string& extra_fields);
  SpanId begin_span(const Span& span, const std::string& arguments);
  // Does nothing if the span is not open.
  void end_span(SpanId id);

  OutputFile& file_;
  bool is_finished_ = false;
  machine::Cluster& cluster_;
  const fabric::Topology& topology_;
  std::set<Track> named_tracks_;
  SpanId last_span_id_ = kNoSpan;
  std::map<SpanId, Span> open_spans_;
  std::unordered_map<const gpu::Launch*, SpanId> kernel_spans_;
  // The key is a port and a priority.
  std::map<std::pair<const fabric::Port*, unsigned>, SpanId> pause_spans_;
  std::unordered_map<QpKey, sim::Fifo<OutstandingWqe>> outstanding_wqes_;
  std::unordered_map<const fabric::Port*, QueueSample> last_queue_samples_;
};

}  // namespace verbatim::study
