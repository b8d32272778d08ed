# yaml-language-server: $schema=schema.json
# One workload on four fabrics. Eight GPUs send to a ninth, and beside them a victim sends to an idle one. PFC and
# credits hold the victim up with the incast. A scheduled fabric queues by destination, and leaves it alone.
#
# Try:  --set fabric.kind=infiniband      or voq, or nvlink
#       --set variant=alone               the victim without the incast
#       --set variant=permutation         all send at once, over four spines; add --set fabric.routing=spray
version: 1
fabric:
  kind: roce
  topology: {kind: leaf_spine, leaves: 4, spines: 1, hosts_per_leaf: 4}
  link: {rate: 400Gbps, delay: 500ns}
  uplink: {rate: 1600Gbps}  # so the core does not block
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
