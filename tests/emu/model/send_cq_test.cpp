#include <gtest/gtest.h>

#include <set>

#include "emu/nic/qp/queue_pair.hpp"
#include "tests/support/testbed.hpp"

namespace verbatim::test {
namespace {

// More flows leave a rank than its CQ has entries.
const char* const kEightRanks = R"(
fabric: {topology: {kind: star, hosts: 8}}
nic: {ack_timeout: 6}
workloads: [{name: w, pattern: all_to_all, size: 4KiB, run_on: model}]
)";

TEST(SendCq, IsOneForAllFlowsOfARank) {
  Testbed bed(kEightRanks);
  for (std::uint32_t host = 0; host < 8; ++host) {
    std::multiset<std::uint32_t> cqs;
    for (const nic::QueuePair* qp : bed.cluster.nic(host).qps())
      if (qp->spec().send_blocks > 0) cqs.insert(qp->spec().send_cq);
    ASSERT_EQ(cqs.size(), 7);
    EXPECT_EQ(cqs.count(*cqs.begin()), 7);
  }
}

TEST(SendCq, GivesAnErrorToItsOwnFlowAlone) {
  Testbed bed(std::string(kEightRanks) + "faults: [{at: 0us, link_down: [host3, switch0]}]\n");
  fabric::Observer nobody;
  bed.run(nobody);
  bed.ranks->finish();
  ASSERT_EQ(bed.traffic.flows.size(), 56);
  for (std::size_t index = 0; const workloads::Flow& flow : bed.traffic.flows) {
    EXPECT_EQ(bed.ranks->outcomes().flows[index++].departed, flow.source != 3 && flow.destination != 3)
        << flow.source << " to " << flow.destination;
  }
}

}  // namespace
}  // namespace verbatim::test
