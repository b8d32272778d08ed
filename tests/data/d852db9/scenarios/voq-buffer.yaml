# yaml-language-server: $schema=schema.json
# A scheduled fabric grants only into free egress buffer, so that buffer must cover a grant's round trip. Here the
# trip is over 8 us, in which 400 Gb/s is 400 KB. With 100 KB a port idles for three quarters of the time.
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
