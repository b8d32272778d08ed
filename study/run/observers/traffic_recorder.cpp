// A batch is the messages that one doorbell announced. Its conditions are the arrivals and completions that
// its process knew of by then, and that a replay must therefore wait for.
#include "study/run/observers/traffic_recorder.hpp"

#include <fmt/core.h>

#include "emu/check/rules/data_rules.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

workloads::Recording::Operation to_recorded_operation(nic::WqeOpcode opcode) {
  using enum workloads::Recording::Operation;
  if (is_atomic(opcode)) return kAtomic;
  if (is_send(opcode)) return kSend;
  return opcode == nic::WqeOpcode::kRead ? kRead : kWrite;
}

}  // namespace

void TrafficRecorder::doorbell(const nic::QueuePair& qp) {
  const check::TrackedQp* queue = ledger_.find_queue(qp);
  if (queue == nullptr) return;
  Batch batch{.rank = queue->process->rank, .doorbell_time = ledger_.now()};
  move_known_events_to_conditions(*queue->process, batch);
  const nic::WqeIndex end =
      read_doorbell_record(qp.spec(), qp.number(), nic::DoorbellCounter::kSend).value_or(nic::WqeIndex());
  send_queues_[queue->agent].open_batches.push_back({.index = batches_.size(), .end = end});
  batches_.push_back(std::move(batch));
}

void TrafficRecorder::move_known_events_to_conditions(const check::TrackedProcess& process, Batch& batch) {
  const auto is_known_to_process = [&](const Event& event) {
    return process.running_kernels == 0 ||
           check::DataRules::is_known(*process.clock, *event.posted.checker_state);
  };
  PendingEvents& pending = pending_events_by_rank_[process.rank];
  for (auto& [source, events] : pending) {
    std::uint32_t known_messages = 0;
    while (!events.empty() && is_known_to_process(events.front())) {
      known_messages = std::max(known_messages, events.front().posted.number);
      batch.last_condition_time = std::max(batch.last_condition_time, events.front().time);
      events.pop_front();
    }
    if (known_messages == 0) continue;
    batch.conditions.push_back({.connection = source.connection,
                                .message_count = known_messages,
                                .is_completion = source.kind == EventKind::kCompletion});
  }
  std::erase_if(pending, [](const auto& entry) { return entry.second.empty(); });
}

std::optional<std::uint32_t> TrafficRecorder::find_or_add_connection(const check::TrackedQp& queue,
                                                                     const nic::SendWqe& wqe) {
  const nic::QueuePair& qp = *queue.qp;
  const bool is_addressed_per_wqe =
      qp.spec().service == fabric::Service::kUd || qp.spec().service == fabric::Service::kDc;
  const fabric::Route route = is_addressed_per_wqe ? qp.nic().route_for(wqe.path) : qp.route();
  const std::uint32_t remote_qp = is_addressed_per_wqe ? wqe.remote_qp : qp.attributes().remote_qp;
  if (route.destination >= cluster_.nic_count()) return std::nullopt;

  const ConnectionKey key{.sender = queue.agent, .remote_nic = route.destination, .remote_qp = remote_qp};
  const auto [entry, is_new] = connection_indexes_.try_emplace(key, message_counts_.size());
  if (!is_new) return entry->second;

  const check::TrackedQp* peer = ledger_.find_queue(route.destination, remote_qp);
  const workloads::Flow& flow = recording_.connections.emplace_back(
      workloads::Flow{.source = queue.process->rank,
                      .destination = peer != nullptr ? peer->process->rank
                                                     : cluster_.host_spec().rank_of_nic(route.destination),
                      .priority = route.priority,
                      .source_port = qp.nic().is_infiniband() ? std::uint16_t{0} : route.udp_source_port});
  recording_.rank_count = std::max({recording_.rank_count, flow.source + 1, flow.destination + 1});
  message_counts_.push_back(0);
  return entry->second;
}

void TrafficRecorder::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  const check::TrackedQp* queue = ledger_.find_queue(qp);
  if (queue == nullptr || !send_queues_.contains(queue->agent)) {
    ++skipped_wqes_;
    return;
  }
  SendQueueState& state = send_queues_.at(queue->agent);
  // Find the batch that announced this WQE. Indexes wrap, so they are compared by their difference.
  while (state.open_batches.size() > 1 && wqe.index - state.open_batches.front().end >= 0)
    state.open_batches.pop_front();

  if (!is_local(wqe.opcode)) {
    std::shared_ptr<const check::Message> message = queue->find_message(wqe.index);
    std::optional<std::uint32_t> connection;
    if (message && wqe.error == nic::Syndrome::kNone) connection = find_or_add_connection(*queue, wqe);
    if (!connection) {
      state.message_by_wqe_index.erase(wqe.index.value());
      ++skipped_wqes_;
      return;
    }
    batches_[state.open_batches.front().index].messages.push_back(
        {.connection = *connection,
         .operation = to_recorded_operation(wqe.opcode),
         .bytes = static_cast<std::uint32_t>(wqe.data.length),
         .gap_ns = 0});
    state.last_message = PostedMessage{.connection = *connection,
                                       .number = ++message_counts_[*connection],
                                       .checker_state = std::move(message)};
  }
  // A local WQE sends no message, but its completion implies that the previous message has completed.
  if (state.last_message) state.message_by_wqe_index[wqe.index.value()] = *state.last_message;
}

void TrafficRecorder::add_event(const check::TrackedQp* queue, nic::WqeIndex index, EventKind kind) {
  if (queue == nullptr) return;
  const auto state = send_queues_.find(queue->agent);
  if (state == send_queues_.end()) return;
  const auto found = state->second.message_by_wqe_index.find(index.value());
  if (found == state->second.message_by_wqe_index.end()) return;

  const PostedMessage& posted = found->second;
  const workloads::Flow& flow = recording_.connections[posted.connection];
  const std::uint32_t rank = kind == EventKind::kCompletion ? flow.source : flow.destination;
  const EventSource source{.connection = posted.connection, .kind = kind};
  pending_events_by_rank_[rank][source].push_back({.time = ledger_.now(), .posted = posted});
}

// A message arrives with its last packet. A read request does not count, since the responder's process cannot
// see it.
void TrafficRecorder::executing(const nic::QueuePair& /*qp*/, const fabric::Packet& request,
                                const nic::ScatterList* /*receive*/, std::uint64_t /*offset*/) {
  const fabric::OpcodeTraits& opcode = traits(request.rdma().opcode);
  if (!opcode.is_last || opcode.operation == fabric::Operation::kRead) return;
  add_event(ledger_.find_queue(request.route.source, request.work.qp), nic::WqeIndex(request.work.wqe),
            EventKind::kArrival);
}

void TrafficRecorder::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  if (completion.is_for_send_queue() && completion.syndrome == nic::Syndrome::kNone)
    add_event(ledger_.find_queue(qp), completion.index, EventKind::kCompletion);
}

// Attaches each batch's conditions and delay to its first message. A batch with no message passes its
// conditions on to the rank's next batch.
workloads::Recording TrafficRecorder::finish(std::vector<std::string>& notes) {
  struct RankState {
    Time last_message_time;
    Time last_condition_time{};
    std::vector<Recording::Condition> unattached_conditions{};
  };
  std::map<std::uint32_t, RankState> ranks;
  for (Batch& batch : batches_) {
    const RankState initial{.last_message_time = batches_.front().doorbell_time};
    RankState& rank = ranks.try_emplace(batch.rank, initial).first->second;
    rank.last_condition_time = std::max(rank.last_condition_time, batch.last_condition_time);
    std::ranges::copy(batch.conditions, std::back_inserter(rank.unattached_conditions));
    if (batch.messages.empty()) continue;

    // The gap is the time that the rank spent after it had all that it needed to post.
    const Time ready_time = std::max(rank.last_message_time, rank.last_condition_time);
    Recording::Message& first = batch.messages.front();
    first.gap_ns = to_nanoseconds(batch.doorbell_time) - to_nanoseconds(ready_time);
    first.conditions = std::exchange(rank.unattached_conditions, {});
    rank.last_message_time = batch.doorbell_time;
    std::ranges::move(batch.messages, std::back_inserter(recording_.messages));
  }
  if (skipped_wqes_ > 0) {
    notes.push_back(
        fmt::format("--record leaves out {} WQE(s) that came from `model` ranks, went to a multicast group, "
                    "or were invalid",
                    skipped_wqes_));
  }
  return std::move(recording_);
}

}  // namespace verbatim::study
