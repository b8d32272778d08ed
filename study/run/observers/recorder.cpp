#include "study/run/observers/recorder.hpp"

#include <fmt/core.h>

#include "emu/check/data_rules.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

workloads::Recording::Operation operation_of(nic::WqeOpcode opcode) {
  using enum workloads::Recording::Operation;
  if (is_atomic(opcode)) return kAtomic;
  if (is_send(opcode)) return kSend;
  return opcode == nic::WqeOpcode::kRead ? kRead : kWrite;
}

}  // namespace

void Recorder::doorbell(const nic::QueuePair& qp) {
  const check::Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  const check::Process& process = *queue->process;
  Ring ring{process.rank, ledger_.now(), {}};
  News& news = news_[process.rank];
  for (auto& [source, events] : news) {
    std::uint32_t messages = 0;
    for (; !events.empty(); events.pop_front()) {
      const auto& [time, posted] = events.front();
      if (process.kernels > 0 && !check::DataRules::is_known(*process.knows, *posted.message)) break;
      messages = std::max(messages, posted.number);
      ring.enabled = std::max(ring.enabled, time);
    }
    if (messages > 0) ring.conditions.push_back({source.first, messages, source.second});
  }
  std::erase_if(news, [](const auto& entry) { return entry.second.empty(); });
  senders_[queue->agent].rings.emplace_back(
      rings_.size(), read_record(qp.spec(), qp.number(), nic::Record::kSend).value_or(nic::WqeIndex()));
  rings_.push_back(std::move(ring));
}

std::optional<std::uint32_t> Recorder::connection_of(const check::Queue& queue, const nic::SendWqe& wqe) {
  const nic::QueuePair& qp = *queue.qp;
  const bool addressed =
      qp.spec().service == fabric::Service::kUd || qp.spec().service == fabric::Service::kDc;
  const fabric::Route route = addressed ? qp.nic().route_for(wqe.path) : qp.route();
  const std::uint32_t remote_qp = addressed ? wqe.remote_qp : qp.attributes().remote_qp;
  if (route.destination >= cluster_.nics()) return std::nullopt;
  const auto [entry, added] =
      connections_.try_emplace({queue.agent, route.destination, remote_qp}, counts_.size());
  if (!added) return entry->second;
  const check::Queue* peer = ledger_.find(route.destination, remote_qp);
  const workloads::Flow& flow = recording_.connections.emplace_back(workloads::Flow{
      .source = queue.process->rank,
      .destination = peer != nullptr ? peer->process->rank : cluster_.host().rank_of_nic(route.destination),
      .priority = route.priority,
      .source_port = qp.nic().is_infiniband() ? std::uint16_t{0} : route.udp_source_port});
  recording_.ranks = std::max({recording_.ranks, flow.source + 1, flow.destination + 1});
  counts_.push_back(0);
  return entry->second;
}

void Recorder::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  const check::Queue* queue = ledger_.find(qp);
  if (queue == nullptr || !senders_.contains(queue->agent)) return void(++left_out_);
  Sender& sender = senders_.at(queue->agent);
  while (sender.rings.size() > 1 && wqe.index - sender.rings.front().second >= 0) sender.rings.pop_front();
  if (!is_local(wqe.opcode)) {
    std::shared_ptr<const check::Message> message = queue->message(wqe.index);
    const auto connection =
        message && wqe.error == nic::Syndrome::kNone ? connection_of(*queue, wqe) : std::nullopt;
    if (!connection) {
      sender.posted.erase(wqe.index.value());
      return void(++left_out_);
    }
    rings_[sender.rings.front().first].messages.push_back(
        {*connection, operation_of(wqe.opcode), static_cast<std::uint32_t>(wqe.data.length), 0});
    sender.last = {*connection, ++counts_[*connection], std::move(message)};
  }
  // The completion of a WQE that sends nothing speaks for the one before it.
  if (sender.last) sender.posted[wqe.index.value()] = *sender.last;
}

void Recorder::add_news(const check::Queue* queue, nic::WqeIndex index, bool completed) {
  const auto sender = queue != nullptr ? senders_.find(queue->agent) : senders_.end();
  if (sender == senders_.end()) return;
  const auto found = sender->second.posted.find(index.value());
  if (found == sender->second.posted.end()) return;
  const Posted& posted = found->second;
  const workloads::Flow& flow = recording_.connections[posted.connection];
  news_[completed ? flow.source : flow.destination][{posted.connection, completed}].emplace_back(
      ledger_.now(), posted);
}

void Recorder::executing(const nic::QueuePair& /*qp*/, const fabric::Packet& request,
                         const nic::ScatterList* /*receive*/, std::uint64_t /*offset*/) {
  if (const fabric::OpcodeTraits& kind = traits(request.rdma().opcode);
      kind.last && kind.operation != fabric::Operation::kRead)
    add_news(ledger_.find(request.route.source, request.work.qp), nic::WqeIndex(request.work.wqe), false);
}

void Recorder::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  if (completion.of_requester() && completion.syndrome == nic::Syndrome::kNone)
    add_news(ledger_.find(qp), completion.index, true);
}

workloads::Recording Recorder::finish(std::vector<std::string>& notes) {
  std::map<std::uint32_t, Ring>
      carried;  // by rank: its last time, and the conditions of doorbells that brought nothing
  for (Ring& ring : rings_) {
    Ring& before = carried.try_emplace(ring.rank, Ring{ring.rank, rings_.front().time, {}}).first->second;
    before.enabled = std::max(before.enabled, ring.enabled);
    before.conditions.insert(before.conditions.end(), ring.conditions.begin(), ring.conditions.end());
    if (ring.messages.empty()) continue;
    ring.messages.front().gap_ns =
        to_nanoseconds(ring.time) - to_nanoseconds(std::max(before.time, before.enabled));
    ring.messages.front().conditions = std::exchange(before.conditions, {});
    before.time = ring.time;
    std::ranges::move(ring.messages, std::back_inserter(recording_.messages));
  }
  if (left_out_ > 0)
    notes.push_back(
        fmt::format("--record leaves out {} WQE(s): of `model` ranks, to a group, or in error", left_out_));
  return std::move(recording_);
}

}  // namespace verbatim::study
