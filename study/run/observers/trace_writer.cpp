#include "study/run/observers/trace_writer.hpp"

#include <fmt/core.h>

#include "emu/gpu/context.hpp"

namespace verbatim::study {
namespace {

// Process 0 of the trace is Verbatim itself. Ranks follow from 1, and the nodes of the fabric from this id.
constexpr std::uint32_t kFirstNodeProcessId = 1'000'000;
// Within a rank, this thread shows the kernels. A QP's thread id has its NIC's index in the high bits, and
// its number in the low 24.
constexpr std::uint32_t kGpuThreadId = 1;
constexpr unsigned kQpNumberBits = 24;

constexpr Time kMinQueueSampleInterval = 1us;
// Makes a viewer draw an instant event on its own track only.
constexpr const char* kThreadScope = R"("s":"t")";

const char* trace_name_of(nic::WqeOpcode opcode) {
  if (is_atomic(opcode)) return "atomic";
  if (is_send(opcode)) return "send";
  if (is_local(opcode)) return "local";
  return opcode == nic::WqeOpcode::kRead ? "read" : "write";
}

// Removes the characters that a JSON string would have to escape.
std::string strip_json_specials(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\\' || letter < ' '; });
  return text;
}

}  // namespace

TraceWriter::TraceWriter(OutputFile& file, machine::Cluster& cluster, const fabric::Topology& topology)
    : file_(file), cluster_(cluster), topology_(topology) {
  file_.write(R"({"displayTimeUnit":"ns","traceEvents":[
{"name":"process_name","ph":"M","pid":0,"args":{"name":"Verbatim"}})");
}

void TraceWriter::finish() {
  while (!open_spans_.empty()) end_span(open_spans_.begin()->first);
  file_.write("\n]}\n");
  is_finished_ = true;
}

void TraceWriter::write_track_names(Track track, const std::string& process_name,
                                    const std::string& thread_name) {
  const auto write_metadata = [&](const char* key, const std::string& name) {
    file_.write(fmt::format(R"(,{}{{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}})", '\n',
                            key, track.process, track.thread, name));
  };
  write_metadata("process_name", process_name);
  write_metadata("thread_name", thread_name);
}

TraceWriter::Track TraceWriter::track_of_rank(std::uint32_t rank, std::uint32_t thread,
                                              const std::string& thread_name) {
  const Track track{.process = rank + 1, .thread = thread};
  if (named_tracks_.insert(track).second) write_track_names(track, fmt::format("rank {}", rank), thread_name);
  return track;
}

TraceWriter::Track TraceWriter::track_of(const nic::QueuePair& qp) {
  const std::uint32_t nic_in_host = qp.nic().id() % cluster_.host_spec().nics;
  return track_of_rank(qp.spec().space->rank(), nic_in_host << kQpNumberBits | qp.number(),
                       fmt::format("mlx5_{} QP {:#x}", nic_in_host, qp.number()));
}

TraceWriter::Track TraceWriter::track_of(const fabric::Port& port) {
  const Track track{.process = kFirstNodeProcessId + port.node().id(), .thread = port.index() + 1};
  if (named_tracks_.insert(track).second)
    write_track_names(track, topology_.name(port.node().id()),
                      "to " + topology_.name(port.peer().node().id()));
  return track;
}

void TraceWriter::write_event(const std::string& category, const std::string& name, Phase phase, Track track,
                              const std::string& extra_fields) {
  if (is_finished_) return;
  const double time_us = nanoseconds(cluster_.scheduler().now()) / 1e3;
  file_.write(fmt::format(R"(,{}{{"cat":"{}","name":"{}","ph":"{}","ts":{:.6f},"pid":{},"tid":{},{}}})", '\n',
                          category, name, static_cast<char>(phase), time_us, track.process, track.thread,
                          extra_fields));
}

TraceWriter::SpanId TraceWriter::begin_span(const Span& span, const std::string& arguments) {
  const SpanId id = ++last_span_id_;
  write_event(span.category, span.name, Phase::kAsyncBegin, span.track,
              fmt::format(R"("id":{},"args":{{{}}})", id, arguments));
  open_spans_.emplace(id, span);
  return id;
}

void TraceWriter::end_span(SpanId id) {
  const auto entry = open_spans_.extract(id);
  if (!entry) return;
  const Span& span = entry.mapped();
  write_event(span.category, span.name, Phase::kAsyncEnd, span.track, fmt::format(R"("id":{})", id));
}

// Samples the depth of a switch's egress queue. Samples are rate-limited, but one that shows an empty queue
// is always written. Otherwise the timeline would show the old depth for ever.
void TraceWriter::sent(const fabric::Port& port, const fabric::Packet& /*packet*/) {
  // Node ids count the NICs first, and then the switches.
  if (port.node().id() < topology_.hosts) return;
  const std::uint64_t bytes =
      cluster_.fabric().switches()[port.node().id() - topology_.hosts]->queued_bytes(port.index());
  QueueSample& last = last_queue_samples_[&port];
  if (bytes == last.bytes) return;
  if (bytes != 0 && port.node().now() < last.time + kMinQueueSampleInterval) return;
  last = {.time = port.node().now(), .bytes = bytes};
  write_event("queue", fmt::format("queue {} to {}", port.index(), topology_.name(port.peer().node().id())),
              Phase::kCounter, track_of(port), fmt::format(R"("args":{{"bytes":{}}})", bytes));
}

void TraceWriter::dropped(const fabric::Port& port, const fabric::Packet& packet,
                          fabric::DropReason /*reason*/) {
  write_event("drop", "drop", Phase::kInstant, track_of(port),
              fmt::format(R"({},"args":{{"from":"{}","qp":{}}})", kThreadScope,
                          topology_.name(packet.route.source), packet.work.qp));
}

void TraceWriter::paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  SpanId& span = pause_spans_[{&port, priority}];
  if (quanta == 0) {
    end_span(std::exchange(span, kNoSpan));
  } else if (span == kNoSpan) {
    const std::string peer = topology_.name(port.peer().node().id());
    span = begin_span({.category = "pause",
                       .name = fmt::format("pause {}, priority {}", peer, priority),
                       .track = track_of(port)},
                      /*arguments=*/"");
  }
}

void TraceWriter::doorbell(const nic::QueuePair& qp) {
  write_event("doorbell", "doorbell", Phase::kInstant, track_of(qp), kThreadScope);
}

void TraceWriter::cnp_received(const nic::QueuePair& qp) {
  write_event("cnp", "CNP", Phase::kInstant, track_of(qp), kThreadScope);
}

void TraceWriter::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  const SpanId span =
      begin_span({.category = "wqe",
                  .name = fmt::format("WQE {}, QP {:#x}", trace_name_of(wqe.opcode), qp.number()),
                  .track = track_of(qp)},
                 fmt::format(R"("index":{},"bytes":{})", wqe.index.value(), wqe.data.length));
  outstanding_wqes_[make_qp_key(qp.nic().id(), qp.number())].push_back({.index = wqe.index, .span = span});
}

void TraceWriter::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  if (completion.is_for_send_queue()) {
    // A CQE ends the span of its own WQE, and those of the unsignaled WQEs before it.
    auto& wqes = outstanding_wqes_[make_qp_key(qp.nic().id(), qp.number())];
    while (!wqes.empty() && wqes.front().index - completion.index <= 0) end_span(wqes.pop_front().span);
  }
  write_event("completion", completion.is_for_send_queue() ? "completion" : "receive completion",
              Phase::kInstant, track_of(qp),
              fmt::format(R"({},"args":{{"index":{},"status":"{}"}})", kThreadScope, completion.index.value(),
                          nic::name(completion.syndrome)));
}

void TraceWriter::on_launch_started(const gpu::Launch& launch) {
  kernel_spans_[&launch] =
      begin_span({.category = "kernel",
                  .name = strip_json_specials(launch.kernel().name),
                  .track = track_of_rank(launch.context().gpu().id(), kGpuThreadId, "GPU")},
                 fmt::format(R"("blocks":{},"threads":{})", launch.shape().block_count(),
                             launch.shape().threads_per_block()));
}

void TraceWriter::on_launch_ended(const gpu::Launch& launch, bool /*has_completed*/) {
  if (const auto entry = kernel_spans_.extract(&launch)) end_span(entry.mapped());
}

}  // namespace verbatim::study
