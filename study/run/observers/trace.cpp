#include "study/run/observers/trace.hpp"

#include <fmt/core.h>

#include "emu/gpu/context.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint32_t kFirstNode = 1'000'000;  // ranks come before
constexpr Time kSampleGap = 1us;

std::uint64_t key_of(const nic::QueuePair& qp) { return std::uint64_t{qp.nic().id()} << 32 | qp.number(); }

const char* name_of(nic::WqeOpcode opcode) {
  if (is_atomic(opcode)) return "atomic";
  if (is_send(opcode)) return "send";
  if (is_local(opcode)) return "local";
  return opcode == nic::WqeOpcode::kRead ? "read" : "write";
}

std::string plain(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\\' || letter < ' '; });
  return text;
}

}  // namespace

Trace::Trace(OutputFile& file, machine::Cluster& cluster, const fabric::Topology& topology)
    : file_(file), cluster_(cluster), topology_(topology) {
  file_.write(R"({"displayTimeUnit":"ns","traceEvents":[
{"name":"process_name","ph":"M","pid":0,"args":{"name":"Verbatim"}})");
}

void Trace::finish() {
  while (!open_.empty()) end(open_.begin()->first);
  file_.write("\n]}\n");
  finished_ = true;
}

void Trace::name(Track track, const std::string& process, const std::string& thread) {
  for (const auto& [what, text] : {std::pair("process", process), std::pair("thread", thread)}) {
    file_.write(fmt::format(R"(,{}{{"name":"{}_name","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                            '\n', what, track.process, track.thread, text));
  }
}

Trace::Track Trace::rank_track(std::uint32_t rank, std::uint32_t thread, const std::string& title) {
  const Track track{rank + 1, thread};
  if (named_.emplace(track.process, thread).second) name(track, fmt::format("rank {}", rank), title);
  return track;
}

Trace::Track Trace::track_of(const nic::QueuePair& qp) {
  const std::uint32_t nic = qp.nic().id() % cluster_.host().nics;
  return rank_track(qp.spec().space->rank(), nic << 24 | qp.number(),
                    fmt::format("mlx5_{} QP {:#x}", nic, qp.number()));
}

Trace::Track Trace::track_of(const fabric::Port& port) {
  const Track track{kFirstNode + port.node().id(), port.index() + 1};
  if (named_.emplace(track.process, track.thread).second)
    name(track, topology_.name(port.node().id()), "to " + topology_.name(port.peer().node().id()));
  return track;
}

void Trace::write(const std::string& category, const std::string& title, char phase, Track track,
                  const std::string& more) {
  if (finished_) return;
  file_.write(fmt::format(R"(,{}{{"cat":"{}","name":"{}","ph":"{}","ts":{:.6f},"pid":{},"tid":{},{}}})", '\n',
                          category, title, phase, nanoseconds(cluster_.scheduler().now()) / 1e3,
                          track.process, track.thread, more));
}

std::uint64_t Trace::begin(const Span& span, const std::string& arguments) {
  write(span.category, span.name, 'b', span.track,
        fmt::format(R"("id":{},"args":{{{}}})", ++spans_, arguments));
  open_.emplace(spans_, span);
  return spans_;
}

void Trace::end(std::uint64_t span) {
  if (const auto entry = open_.extract(span))
    write(entry.mapped().category, entry.mapped().name, 'e', entry.mapped().track,
          fmt::format(R"("id":{})", span));
}

// At most one sample in a while, but always the one that ends a queue.
void Trace::sent(const fabric::Port& port, const fabric::Packet& /*packet*/) {
  if (port.node().id() < topology_.hosts) return;
  const std::uint64_t bytes =
      cluster_.fabric().switches()[port.node().id() - topology_.hosts]->queued(port.index());
  Sample& last = depths_[&port];
  if (bytes == last.bytes || (bytes != 0 && port.node().now() < last.time + kSampleGap)) return;
  last = {port.node().now(), bytes};
  write("queue", fmt::format("queue {} to {}", port.index(), topology_.name(port.peer().node().id())), 'C',
        track_of(port), fmt::format(R"("args":{{"bytes":{}}})", bytes));
}

void Trace::dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason /*reason*/) {
  write("drop", "drop", 'i', track_of(port),
        fmt::format(R"("s":"t","args":{{"from":"{}","qp":{}}})", topology_.name(packet.route.source),
                    packet.work.qp));
}

void Trace::paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  std::uint64_t& span = pauses_[{&port, priority}];
  if (quanta == 0) return end(std::exchange(span, 0));
  if (span == 0)
    span = begin(
        {"pause", fmt::format("pause {}, priority {}", topology_.name(port.peer().node().id()), priority),
         track_of(port)},
        "");
}

void Trace::doorbell(const nic::QueuePair& qp) {
  write("doorbell", "doorbell", 'i', track_of(qp), R"("s":"t")");
}

void Trace::cnp_received(const nic::QueuePair& qp) { write("cnp", "CNP", 'i', track_of(qp), R"("s":"t")"); }

void Trace::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  const std::uint64_t span =
      begin({"wqe", fmt::format("WQE {}, QP {:#x}", name_of(wqe.opcode), qp.number()), track_of(qp)},
            fmt::format(R"("index":{},"bytes":{})", wqe.index.value(), wqe.data.length));
  wqes_[key_of(qp)].push_back({wqe.index, span});
}

// A CQE ends its own WQE and the unsignaled ones before it.
void Trace::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  auto& wqes = wqes_[key_of(qp)];
  while (completion.of_requester() && !wqes.empty() && wqes.front().first - completion.index <= 0)
    end(wqes.pop_front().second);
  write("completion", completion.of_requester() ? "completion" : "receive completion", 'i', track_of(qp),
        fmt::format(R"("s":"t","args":{{"index":{},"status":"{}"}})", completion.index.value(),
                    nic::name(completion.syndrome)));
}

void Trace::started(const gpu::Launch& launch) {
  kernels_[&launch] =
      begin({"kernel", plain(launch.program().name), rank_track(launch.context().gpu().id(), 1, "GPU")},
            fmt::format(R"("blocks":{},"threads":{})", launch.shape().blocks(), launch.shape().threads()));
}

void Trace::ended(const gpu::Launch& launch, bool /*whole*/) {
  if (const auto entry = kernels_.extract(&launch)) end(entry.mapped());
}

}  // namespace verbatim::study
