# yaml-language-server: $schema=schema.json
# Compares three all-reduce algorithms on 32 ranks. With a large buffer, a ring comes close to the link's 49 GB/s.
# However small the buffer is, a ring needs 62 steps, where a tree needs 10. When the switches do the sums, each link
# carries half as many bytes.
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
