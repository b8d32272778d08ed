// Generates the text of a random scenario from a seed: a fabric with its settings and topology, flows and
// faults.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "emu/sim/random.hpp"
#include "study/scenario.hpp"

namespace verbatim::test {

class RandomScenario {
 public:
  // `run_on` is the value of that key in the workload.
  RandomScenario(std::uint64_t seed, const std::string& run_on) : random_(seed, /*stream=*/0) {
    const std::string kind = pick({"roce", "roce", "infiniband", "voq", "nvlink"});
    text_ = fmt::format("seed: {}\nfabric:\n  kind: {}\n  topology: {}\n", seed, kind, draw_topology());
    append_choice("  link: {{rate: {}, ", {"25G", "100G", "400G"});
    append_choice("delay: {}}}\n", {"20ns", "500ns", "2us"});
    append_choice("  mtu: {}\n", {"256", "1024", "4096", "4096"});
    append_choice("  routing: {}\n", {"ecmp", "ecmp", "adaptive", "spray"});
    append_choice("  reroute_delay: {}\n", {"0ns", "30us"});
    append_choice("  pfc: {}\n",
                  {"true", "{alpha: 0.01}", "{alpha: 0.01, quanta: 1000}", "{priorities: [3]}", "false"});
    append_choice("  ecn: {}\n", {"false", "{kmin: 20KB, kmax: 200KB}"});
    append_choice("  switch: {{buffer: {}}}\n", {"8MiB", "32MiB"});
    append_choice("  credits: {{buffer: {}}}\n", {"8KiB", "128KiB"});
    append_choice("  voq: {}\n", {"{}", "{egress_buffer: 20KB}", "{on_chip: 100KB, cell: 512}",
                                  "{on_chip: 4MB, deep_memory: 0}"});
    append_choice("  qos: {}\n", {"{}", "{strict: [1]}", "{weights: {1: 1, 3: 9}}"});
    append_choice("nic:\n  ack_timeout: 10\n  profile: {}\n", {"ideal", "connectx5", "connectx7"});
    append_choice("  recovery: {}\n", {"go_back_n", "selective_repeat"});
    append_choice("  congestion_control: {}\n", {"false", "true"});
    append_choice("  ack_every: {}\n", {"1", "16"});
    const fabric::Topology topology =
        study::parse_scenario(text_, "random.yaml", {.workloads_required = false}).cluster.topology;
    add_flows(topology, run_on);
    text_ += "rules: {fault-not-fired: off}\nfaults: [\n";
    const std::uint64_t fault_count = random_.chance(0.5) ? 0 : draw_between(1, 3);
    for (std::uint64_t fault = 0; fault < fault_count; ++fault)
      add_fault(topology, /*allows_static_routes=*/kind != "voq");
    text_ += "  ]\n";
  }

  const std::string& text() const { return text_; }

 private:
  std::uint64_t draw_between(std::uint64_t min, std::uint64_t max) {
    return min + random_.below(max - min + 1);
  }
  std::string pick(const std::vector<std::string>& choices) { return choices[random_.below(choices.size())]; }
  // Appends the format, with one of the choices in its placeholder.
  void append_choice(const std::string& format, const std::vector<std::string>& choices) {
    text_ += fmt::format(fmt::runtime(format), pick(choices));
  }

  std::string draw_topology() {
    const std::uint64_t leaves = draw_between(2, 3);
    const std::uint64_t spines = draw_between(1, 3);
    const std::uint64_t hosts_per_leaf = draw_between(2, 4);
    switch (random_.below(5)) {
      case 0: return fmt::format("{{kind: star, hosts: {}}}", leaves * hosts_per_leaf);
      case 1:
        return fmt::format("{{kind: leaf_spine, leaves: {}, spines: {}, hosts_per_leaf: {}}}", leaves, spines,
                           hosts_per_leaf);
      case 2: return "{kind: fat_tree, k: 4}";
      case 3:
        return fmt::format(
            "{{kind: three_tier, pods: 2, leaves: {}, spines: {}, hosts_per_leaf: 2, cores: {}}}", leaves,
            spines, spines);
      default: return tree_with_a_shortcut(draw_between(2, 6));
    }
  }

  std::string tree_with_a_shortcut(std::uint64_t switches) {
    std::string links = fmt::format("[switch0, switch{}]", switches - 1);
    for (std::uint64_t index = 0; index < switches; ++index) {
      links += fmt::format(", [host{}..{}, switch{}]", 2 * index, 2 * index + 1, index);
      if (index == 0) continue;
      links += fmt::format(", {{link: [switch{}, switch{}], ", index, random_.below(index));
      links += "rate: " + pick({"50G", "200G", "800G"}) + "}";
    }
    return "{kind: custom, links: [" + links + "]}";
  }

  // About half of the flows go to host 0, so that there is an incast.
  void add_flows(const fabric::Topology& topology, const std::string& run_on) {
    text_ += "workloads:\n  - name: w\n    run_on: " + run_on + "\n    flows:\n";
    for (std::uint64_t remaining = draw_between(1, 16); remaining > 0; --remaining) {
      const std::uint64_t destination = random_.chance(0.5) ? 0 : random_.below(topology.hosts);
      const std::uint64_t source = (destination + draw_between(1, topology.hosts - 1)) % topology.hosts;
      const std::uint64_t max_size = random_.chance(0.3) ? 10'000 : 1'000'000;
      const std::uint64_t size = draw_between(1, max_size);
      const std::uint64_t start_us = random_.below(20);
      text_ += fmt::format("      - {{dst: {}, src: {}, size: {}, start: {}us, ", destination, source, size,
                           start_us);
      append_choice("class: {}}}\n", {"3", "3", "1"});
    }
  }

  void add_fault(const fabric::Topology& topology, bool allows_static_routes) {
    const fabric::Topology::Link& link = topology.links[random_.below(topology.links.size())];
    const std::string lower_end = topology.name(std::min(link.a, link.b));
    const std::string upper_end = topology.name(std::max(link.a, link.b));
    const std::string host = topology.name(static_cast<fabric::NodeId>(random_.below(topology.hosts)));
    const std::string cable = "[" + lower_end + ", " + upper_end + "]";
    std::vector<std::string> faults{"link_down: " + cable,        "switch_down: " + upper_end,
                                    "host_down: " + host,         "stuck_receiver: " + host,
                                    "loss: 0.02, link: " + cable, "corruption: 0.02, link: " + cable,
                                    "rate: 10G, link: " + cable};
    const bool joins_switches = std::min(link.a, link.b) >= topology.hosts;
    if (allows_static_routes && joins_switches)
      faults.push_back("static_route: {switch: " + upper_end + ", to: host0, via: " + lower_end + "}");
    text_ += fmt::format("  {{at: {}us, ", random_.below(40));
    text_ += pick(faults);
    text_ += pick({", for: 20us", ", for: 2ms", ""}) + "},\n";
  }

  sim::Random random_;
  std::string text_;
};

}  // namespace verbatim::test
