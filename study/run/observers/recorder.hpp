// Records the messages that processes post, and what each process had learnt by then. For a kernel that is
// what the checker has seen it poll. A host thread's loads cannot be seen, so all that had arrived or
// completed counts.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "emu/check/ledger.hpp"
#include "emu/machine/cluster.hpp"
#include "workloads/recording.hpp"

namespace verbatim::study {

class Recorder final : public nic::Observer {
 public:
  Recorder(const machine::Cluster& cluster, const check::Ledger& ledger)
      : cluster_(cluster), ledger_(ledger) {}

  workloads::Recording finish(std::vector<std::string>& notes);

  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;

 private:
  using Recording = workloads::Recording;
  struct Posted {
    std::uint32_t connection;
    std::uint32_t number;  // counting from 1
    std::shared_ptr<const check::Message> message;
  };
  struct Ring {
    std::uint32_t rank;
    Time time;
    Time enabled;  // by the last of its conditions
    std::vector<Recording::Condition> conditions{};
    std::vector<Recording::Message> messages{};
  };
  struct Sender {
    std::deque<std::pair<std::size_t, nic::WqeIndex>> rings;  // each with the end of what it announced
    std::unordered_map<std::uint16_t, Posted> posted;         // by WQE index
    std::optional<Posted> last;
  };
  // What has happened at a rank and is no condition yet, by connection and whether it is a completion.
  using News = std::map<std::pair<std::uint32_t, bool>, std::deque<std::pair<Time, Posted>>>;

  std::optional<std::uint32_t> connection_of(const check::Queue& queue, const nic::SendWqe& wqe);
  void add_news(const check::Queue* queue, nic::WqeIndex index, bool completed);

  const machine::Cluster& cluster_;
  const check::Ledger& ledger_;
  Recording recording_;
  std::vector<std::uint32_t> counts_;  // by connection
  std::map<std::tuple<check::Agent, fabric::HostId, std::uint32_t>, std::uint32_t> connections_;
  std::deque<Ring> rings_;
  std::unordered_map<check::Agent, Sender> senders_;
  std::unordered_map<std::uint32_t, News> news_;  // by rank
  std::uint64_t left_out_ = 0;
};

}  // namespace verbatim::study
