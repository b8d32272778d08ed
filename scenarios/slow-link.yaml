# yaml-language-server: $schema=schema.json
# One host's cable runs at a quarter of its normal rate. Every byte of a ring all-reduce crosses that cable, so all 16
# ranks get a quarter of their usual 49 GB/s.
fabric:
  topology: {kind: leaf_spine, leaves: 4, spines: 4, hosts_per_leaf: 4}
nic: {congestion_control: none}
workloads:
  - {name: gradients, run_on: model, pattern: all_reduce, size: 32MiB}
faults:
  - {link: [host5, leaf1], rate: 100Gbps}
expect: [drops == 0, busbw < 12.5GB/s, busbw > 11GB/s]
variants:
  healthy: {faults: [], expect: [busbw > 44GB/s]}
