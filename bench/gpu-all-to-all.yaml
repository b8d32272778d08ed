# Every pair of 64 ranks exchanges 64 KiB, from kernels on the virtual GPU.
fabric:
  topology: {kind: leaf_spine, leaves: 8, spines: 8, hosts_per_leaf: 8}
workloads:
  - {name: w, pattern: all_to_all, size: 64KiB, run_on: gpu}
expect:
  - drops == 0
