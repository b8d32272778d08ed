# A permutation of 2 MB flows on 8,192 hosts, with the same links and NICs as w2/scenario.yaml.
fabric:
  topology: {kind: three_tier, pods: 8, leaves: 32, spines: 32, hosts_per_leaf: 32, cores: 1024}
  link: {rate: 100Gbps, delay: 1us}
  switch: {latency: 0ns}
nic: {ack_every: 1}
workloads:
  - {name: w, pattern: permutation, size: 2MB, run_on: model}
variants:
  largest: {fabric.topology.pods: 32}
  all_to_all: {fabric.topology: {kind: fat_tree, k: 16}, workloads.w.pattern: all_to_all, workloads.w.size: 4KiB}
expect:
  - drops == 0
