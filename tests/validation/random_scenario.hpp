// Draws a scenario from a seed: a fabric and its settings, a topology, flows and faults.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "emu/sim/random.hpp"
#include "study/scenario.hpp"

namespace verbatim::test {

class RandomScenario {
 public:
  RandomScenario(std::uint64_t seed, const std::string& run_on) : random_(seed, 0) {
    const std::string kind = pick({"roce", "roce", "infiniband", "voq", "nvlink"});
    text_ = fmt::format("seed: {}\nfabric:\n  kind: {}\n  topology: {}\n", seed, kind, topology());
    add("  link: {{rate: {}, ", {"25G", "100G", "400G"});
    add("delay: {}}}\n", {"20ns", "500ns", "2us"});
    add("  mtu: {}\n", {"256", "1024", "4096", "4096"});
    add("  routing: {}\n", {"ecmp", "ecmp", "adaptive", "spray"});
    add("  reroute_delay: {}\n", {"0ns", "30us"});
    add("  pfc: {}\n",
        {"true", "{alpha: 0.01}", "{alpha: 0.01, quanta: 1000}", "{priorities: [3]}", "false"});
    add("  ecn: {}\n", {"false", "{kmin: 20KB, kmax: 200KB}"});
    add("  switch: {{buffer: {}}}\n", {"8MiB", "32MiB"});
    add("  credits: {{buffer: {}}}\n", {"8KiB", "128KiB"});
    add("  voq: {}\n",
        {"{}", "{egress_buffer: 20KB}", "{on_chip: 100KB, cell: 512}", "{on_chip: 4MB, deep_memory: 0}"});
    add("  qos: {}\n", {"{}", "{strict: [1]}", "{weights: {1: 1, 3: 9}}"});
    add("nic:\n  ack_timeout: 10\n  profile: {}\n", {"ideal", "connectx5", "connectx7"});
    add("  recovery: {}\n", {"go_back_n", "selective_repeat"});
    add("  congestion_control: {}\n", {"false", "true"});
    add("  ack_every: {}\n", {"1", "16"});
    const fabric::Topology graph =
        study::parse_scenario(text_, "drawn.yaml", {.workloads_required = false}).cluster.topology;
    add_flows(graph, run_on);
    text_ += "rules: {fault-not-fired: off}\nfaults: [\n";
    for (std::uint64_t left = random_.chance(0.5) ? 0 : between(1, 3); left > 0; --left)
      add_fault(graph, kind != "voq");
    text_ += "  ]\n";
  }

  const std::string& text() const { return text_; }

 private:
  std::uint64_t between(std::uint64_t least, std::uint64_t most) {
    return least + random_.below(most - least + 1);
  }
  std::string pick(const std::vector<std::string>& choices) { return choices[random_.below(choices.size())]; }
  void add(const std::string& format, const std::vector<std::string>& choices) {
    text_ += fmt::format(fmt::runtime(format), pick(choices));
  }

  std::string topology() {
    const std::array sizes{between(2, 3), between(1, 3), between(2, 4)};
    switch (random_.below(5)) {
      case 0: return fmt::format("{{kind: star, hosts: {}}}", sizes[0] * sizes[2]);
      case 1:
        return fmt::format("{{kind: leaf_spine, leaves: {}, spines: {}, hosts_per_leaf: {}}}", sizes[0],
                           sizes[1], sizes[2]);
      case 2: return "{kind: fat_tree, k: 4}";
      case 3:
        return fmt::format(
            "{{kind: three_tier, pods: 2, leaves: {}, spines: {}, hosts_per_leaf: 2, cores: {}}}", sizes[0],
            sizes[1], sizes[1]);
      default: return tree_with_a_shortcut(between(2, 6));
    }
  }

  std::string tree_with_a_shortcut(std::uint64_t switches) {
    std::string links = fmt::format("[switch0, switch{}]", switches - 1);
    for (std::uint64_t at = 0; at < switches; ++at) {
      links += fmt::format(", [host{}..{}, switch{}]", 2 * at, 2 * at + 1, at);
      if (at == 0) continue;
      links += fmt::format(", {{link: [switch{}, switch{}], ", at, random_.below(at));
      links += "rate: " + pick({"50G", "200G", "800G"}) + "}";
    }
    return "{kind: custom, links: [" + links + "]}";
  }

  // Half of them meet at one host.
  void add_flows(const fabric::Topology& graph, const std::string& run_on) {
    text_ += "workloads:\n  - name: w\n    run_on: " + run_on + "\n    flows:\n";
    for (std::uint64_t left = between(1, 16); left > 0; --left) {
      const std::uint64_t to = random_.chance(0.5) ? 0 : random_.below(graph.hosts);
      text_ +=
          fmt::format("      - {{dst: {}, src: {}, ", to, (to + between(1, graph.hosts - 1)) % graph.hosts);
      text_ += fmt::format("size: {}, ", between(1, random_.chance(0.3) ? 10'000 : 1'000'000));
      text_ += fmt::format("start: {}us, ", random_.below(20));
      add("class: {}}}\n", {"3", "3", "1"});
    }
  }

  void add_fault(const fabric::Topology& graph, bool has_routes) {
    const fabric::Topology::Link& link = graph.links[random_.below(graph.links.size())];
    const std::string low = graph.name(std::min(link.a, link.b));
    const std::string high = graph.name(std::max(link.a, link.b));
    const std::string host = graph.name(static_cast<fabric::NodeId>(random_.below(graph.hosts)));
    const std::string cable = "[" + low + ", " + high + "]";
    std::vector<std::string> kinds{"link_down: " + cable,        "switch_down: " + high,
                                   "host_down: " + host,         "stuck_receiver: " + host,
                                   "loss: 0.02, link: " + cable, "corruption: 0.02, link: " + cable,
                                   "rate: 10G, link: " + cable};
    if (has_routes && std::min(link.a, link.b) >= graph.hosts)
      kinds.push_back("static_route: {switch: " + high + ", to: host0, via: " + low + "}");
    text_ += fmt::format("  {{at: {}us, ", random_.below(40));
    text_ += pick(kinds);
    text_ += pick({", for: 20us", ", for: 2ms", ""}) + "},\n";
  }

  sim::Random random_;
  std::string text_;
};

}  // namespace verbatim::test
