// Tests the completion queue that all send queues of a `model` rank share. Such a rank runs inside the
// simulator, with no process.
#include <gtest/gtest.h>

#include <set>

#include "emu/nic/qp/queue_pair.hpp"
#include "tests/support/testbed.hpp"

namespace verbatim::test {
namespace {

// Each rank sends seven flows, which is more than its CQ has entries.
const char* const kEightRanks = R"(
fabric: {topology: {kind: star, hosts: 8}}
nic: {ack_timeout: 6}
workloads: [{name: w, pattern: all_to_all, size: 4KiB, run_on: model}]
)";

TEST(SendCq, AllSendQueuesOfARankShareOneCq) {
  Testbed testbed(kEightRanks);
  for (std::uint32_t host = 0; host < 8; ++host) {
    std::multiset<std::uint32_t> send_cqs;
    for (const nic::QueuePair* qp : testbed.cluster.nic(host).qps())
      if (qp->spec().send_blocks > 0) send_cqs.insert(qp->spec().send_cq);
    ASSERT_EQ(send_cqs.size(), 7);
    EXPECT_EQ(send_cqs.count(*send_cqs.begin()), 7);
  }
}

TEST(SendCq, AnErrorCqeFailsOnlyItsOwnFlow) {
  Testbed testbed(std::string(kEightRanks) + "faults: [{at: 0us, link_down: [host3, switch0]}]\n");
  fabric::Observer no_observer;
  testbed.run(no_observer);
  testbed.ranks->finish();
  ASSERT_EQ(testbed.traffic.flows.size(), 8 * 7);
  for (std::size_t index = 0; const workloads::Flow& flow : testbed.traffic.flows) {
    const bool avoids_dead_link = flow.source != 3 && flow.destination != 3;
    EXPECT_EQ(testbed.ranks->outcomes().flows[index++].has_completed, avoids_dead_link)
        << flow.source << " to " << flow.destination;
  }
}

}  // namespace
}  // namespace verbatim::test
