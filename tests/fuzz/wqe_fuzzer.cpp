// Fuzzes the NIC's handling of WQEs. Two NICs on a cable execute send and receive WQEs, which may be
// corrupted before or after they are posted.
#include "emu/machine/cluster.hpp"
#include "tests/fuzz/peer.hpp"

namespace verbatim::fuzz {

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum fabric::Service;
  Input input(data, size);
  const fabric::Service service = input.pick({kRc, kUc, kUd, kXrc, kDc});
  const fabric::LinkSpec cable{.rate = Rate::gbps(100), .delay = 1us, .loss = input.pick({0.0, 0.2})};
  machine::ClusterSpec spec{.topology = fabric::back_to_back(cable)};
  spec.nic.profile = input.pick({nic::kIdealProfile, nic::kProfiles.front()});
  spec.nic.selective_repeat = input.read_bool();
  spec.nic.out_of_order = input.read_bool();
  if (input.read_bool()) {
    spec.switches.kind = &fabric::kind_named("infiniband");
    spec.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  }
  machine::Cluster cluster(spec, /*seed=*/input.read());
  Peer first(input, cluster.nic(0), service);
  Peer second(input, cluster.nic(1), service);
  first.connect(input, second.names);
  second.connect(input, first.names);
  while (!input.empty()) {
    Peer& peer = input.read_bool() ? second : first;
    peer.take_step(input);
    cluster.scheduler().run(/*max_events=*/input.pick({0, 1, 5, 40}));
  }
  cluster.scheduler().run(/*max_events=*/1000);
  return 0;
}

}  // namespace verbatim::fuzz
