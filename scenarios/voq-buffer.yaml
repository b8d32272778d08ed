# yaml-language-server: $schema=schema.json
# A scheduled fabric grants a packet only when the egress buffer has room, so that buffer must hold a round trip of
# data. Here the round trip of a grant is over 8 us, which at 400 Gb/s is 400 KB. With a buffer of 100 KB, the port is
# idle for three quarters of the time.
fabric:
  kind: voq
  topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}
  uplink: {delay: 2us}
  voq: {egress_buffer: 100KB}
workloads:
  - {name: transfer, run_on: model, flows: [{src: 0, dst: 2, size: 20MB}]}
expect: [drops == 0, goodput < 100Gbps]
variants:
  enough: {fabric.voq.egress_buffer: 600KB, expect: [goodput > 340Gbps]}
