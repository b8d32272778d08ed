// Two NICs on a cable execute send and receive WQEs, which may be damaged before or after they are posted.
#include "emu/machine/cluster.hpp"
#include "tests/fuzz/peer.hpp"

namespace verbatim::fuzz {

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum fabric::Service;
  Input input(data, size);
  const fabric::Service service = input.pick({kRc, kUc, kUd, kXrc, kDc});
  machine::ClusterSpec spec{fabric::back_to_back({Rate::gbps(100), 1us, input.pick({0.0, 0.2})})};
  spec.nic.profile = input.pick({nic::kIdealProfile, nic::kProfiles.front()});
  spec.nic.selective_repeat = input.read_bool();
  spec.nic.out_of_order = input.read_bool();
  if (input.read_bool()) {
    spec.switches.kind = &fabric::kind_named("infiniband");
    spec.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  }
  machine::Cluster cluster(spec, input.read());
  Peer a(input, cluster.nic(0), service);
  Peer b(input, cluster.nic(1), service);
  a.connect(input, b.names);
  b.connect(input, a.names);
  while (!input.empty()) {
    (input.read_bool() ? b : a).act(input);
    cluster.scheduler().run(input.pick({0, 1, 5, 40}));
  }
  cluster.scheduler().run(1000);
  return 0;
}

}  // namespace verbatim::fuzz
