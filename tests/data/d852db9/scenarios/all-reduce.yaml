# yaml-language-server: $schema=schema.json
# Three ways to add up a buffer on 32 ranks. A ring nears the link's 49 GB/s when the buffer is large, and takes 62
# hops however small it is. A tree takes 10. Switches that add halve the bytes on each link.
fabric:
  kind: infiniband
  topology: {kind: leaf_spine, leaves: 4, spines: 8, hosts_per_leaf: 8}
  reduction: true
workloads:
  - {name: sum, run_on: model, pattern: all_reduce, algorithm: ring, size: 32MiB}
expect: [busbw > 44GB/s, busbw < 50GB/s]
variants:
  switch: {workloads.sum.algorithm: switch, expect: [busbw > 85GB/s]}
  small-ring: {workloads.sum.size: 1KiB, expect: [duration > 150us]}
  small-tree: {workloads.sum.size: 1KiB, workloads.sum.algorithm: tree, expect: [duration < 60us]}
