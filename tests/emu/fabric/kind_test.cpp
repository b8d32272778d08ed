// Tests that a new kind of fabric needs only a Kind (see emu/fabric/kinds/) and its switches, and that its
// packets need not be RDMA. This file defines such a kind.
#include "emu/fabric/kind.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>

#include "tests/support/network.hpp"

namespace verbatim::fabric {
namespace {

constexpr std::uint16_t kTextWireBytes = 100;
// A link between two switches is this many times as fast as a host's link.
constexpr int kTrunkSpeedup = 4;

// A store-and-forward switch whose queues have no limit. It appends its id to the text of each packet.
class StampingSwitch final : public Switch {
 public:
  StampingSwitch(Context& context, NodeId id, const SwitchEnvironment& environment)
      : Switch(context, id, environment, PortChoice::kEcmpHash) {}

  void receive(Port& ingress, Packet* packet) override {
    packet->payload->at(packet->payload_bytes++) = static_cast<std::byte>('0' + id());
    if (SwitchPort* egress = find_egress(ingress, packet)) forward(*egress, packet);
  }
  Packet* dequeue(Port& port, unsigned priority) override {
    return pop(*switch_ports_[port.index()], priority);
  }

 private:
  void forward(SwitchPort& egress, Packet* packet) override { enqueue(egress, packet); }
};

class StampingSwitchFactory final : public SwitchFactory {
 public:
  explicit StampingSwitchFactory(SwitchEnvironment environment) : environment_(std::move(environment)) {}

  std::unique_ptr<Switch> make_switch(Context& context, NodeId id) override {
    return std::make_unique<StampingSwitch>(context, id, environment_);
  }
  LinkSpec link_between_switches(const LinkSpec& link) const override {
    return {.rate = Rate(kTrunkSpeedup * link.rate.bits_per_second()), .delay = link.delay};
  }

 private:
  SwitchEnvironment environment_;
};

constexpr Kind kStampingKind{
    .name = "stamping",
    .title = "a stamping fabric",
    .make_switch_factory = [](const SwitchEnvironment& environment) -> std::unique_ptr<SwitchFactory> {
      return std::make_unique<StampingSwitchFactory>(environment);
    }};

// A host whose packets hold text, and have no transport header.
struct TextHost final : Node {
  TextHost(Context& context, NodeId id) : Node(context, id, /*latency=*/0ns) {}

  void send(HostId destination, const std::string& text) {
    Packet* packet = packets().acquire();
    packet->route = {.source = id(), .destination = destination};
    packet->wire_bytes = kTextWireBytes;
    packet->payload_bytes = static_cast<std::uint16_t>(text.size());
    std::memcpy(packets().payload_of(*packet).data(), text.data(), text.size());
    unsent.push(packet);
    port.offer(packet->route.priority);
  }
  Packet* dequeue(Port& /*port*/, unsigned /*priority*/) override {
    return unsent.empty() ? nullptr : unsent.pop();
  }
  void receive(Port& /*port*/, Packet* packet) override {
    EXPECT_FALSE(std::holds_alternative<RdmaHeaders>(packet->body));
    received.emplace_back(reinterpret_cast<const char*>(packet->payload->data()), packet->payload_bytes);
    packets().release(packet);
  }

  Port port{*this, 0};
  PacketQueue unsent;
  std::vector<std::string> received;
};

// Hosts 0 and 1 are on the leaves 2 and 3. The spine is node 4.
Topology two_leaves_and_a_spine() {
  return leaf_spine(/*leaves=*/2, /*spines=*/1, /*hosts_per_leaf=*/1, LinkSpec{});
}

TEST(FabricKind, AKindDefinedByATestCarriesPacketsThatAreNotRdma) {
  Network<TextHost> network(two_leaves_and_a_spine(), {.kind = &kStampingKind});
  network.hosts[0].send(1, "first via ");
  network.hosts[0].send(1, "second via ");
  network.hosts[1].send(0, "reply via ");
  network.scheduler.run();
  EXPECT_THAT(network.hosts[1].received, ::testing::ElementsAre("first via 243", "second via 243"));
  EXPECT_THAT(network.hosts[0].received, ::testing::ElementsAre("reply via 342"));
  EXPECT_EQ(network.fabric.counters().drops, 0U);
}

TEST(FabricKind, ItsFactoryChoosesTheLinksBetweenSwitches) {
  const LinkSpec link;
  const SwitchSpec spec{.kind = &kStampingKind};
  Network<TextHost> network(two_leaves_and_a_spine(), spec);
  network.hosts[0].send(1, "");
  network.scheduler.run();
  const Time on_host_link = link.rate.time_for(kTextWireBytes);
  EXPECT_EQ(network.scheduler.now(),
            2 * on_host_link + 2 * on_host_link / kTrunkSpeedup + 4 * link.delay + 3 * spec.latency);
}

TEST(FabricKind, EveryBuiltInKindCarriesPacketsThatAreNotRdma) {
  for (const Kind& kind : kinds()) {
    Network<TextHost> network(two_leaves_and_a_spine(), {.kind = &kind});
    network.hosts[0].send(1, "text");
    network.scheduler.run();
    EXPECT_THAT(network.hosts[1].received, ::testing::ElementsAre("text")) << kind.name;
  }
}

}  // namespace
}  // namespace verbatim::fabric
