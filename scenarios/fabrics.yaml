# yaml-language-server: $schema=schema.json
# Runs the same traffic on four kinds of fabric. Eight GPUs send to a ninth, while a victim flow goes to an idle GPU.
# With PFC or credits, the incast blocks the victim too. A scheduled fabric has a queue for each destination, so the
# victim is not affected.
#
# Try:  --set fabric.kind=infiniband      uses another fabric; voq and nvlink work too
#       --set variant=alone               runs the victim without the incast
#       --set variant=permutation         makes all hosts send at once over four spines; also try --set fabric.routing=spray
version: 1
fabric:
  kind: roce
  topology: {kind: leaf_spine, leaves: 4, spines: 1, hosts_per_leaf: 4}
  link: {rate: 400Gbps, delay: 500ns}
  uplink: {rate: 1600Gbps}  # as fast as the four hosts of a leaf together
  routing: ecmp
  switch: {buffer: 8MiB}
nic:
  congestion_control: none
workloads:
  - {name: victim, run_on: model, flows: [{src: 3, dst: 13, size: 20MB, start: 100us}]}
  - {name: incast, run_on: model, pattern: incast, to: 12, ranks: [0, 1, 2, 4, 5, 6, 8, 9], size: 20MB}
variants:
  alone:
    workloads: [{name: victim, run_on: model, flows: [{src: 3, dst: 13, size: 20MB}]}]
  permutation:
    fabric.topology.spines: 4
    fabric.uplink.rate: 400Gbps
    workloads: [{name: all, run_on: model, pattern: permutation, size: 20MB}]
expect:
  - drops == 0
  - flows_failed == 0
