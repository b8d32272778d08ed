# yaml-language-server: $schema=schema.json
# Four long flows share one port, and a small message arrives among them. With high ECN thresholds the port's queue is
# long, so the small message waits. With low thresholds (the variant `low`) the queue is short, but the long flows are
# slower.
fabric:
  topology: {kind: star, hosts: 6}
  link: {rate: 100Gbps, delay: 1us}
  ecn: {kmin: 2MB, kmax: 4MB, pmax: 0.05}
workloads:
  - {name: long, run_on: model, pattern: incast, to: 0, ranks: 1..4, size: 50MB}
  - {name: small, run_on: model, flows: [{src: 5, dst: 0, size: 4KB, start: 10ms}]}
expect: [drops == 0, cnps > 0, small.fct_max > 100us]  # each megabyte in the queue adds 80 us
variants:
  low:
    fabric.ecn: {kmin: 20KB, kmax: 200KB, pmax: 0.2}
    expect: [drops == 0, small.fct_max < 25us]
