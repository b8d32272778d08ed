# The benchmark W3: a fixed permutation of 2 MB flows on a fat tree of 1,024 hosts, at 100 Gb/s with 1 us links.
# Every data packet is acknowledged, as in the simulators htsim and ns-3.
fabric:
  topology: {kind: fat_tree, k: 16}
  link: {rate: 100Gbps, delay: 1us}
  switch: {latency: 0ns}
nic: {ack_every: 1}
workloads:
  - {name: w3, pattern: flows, file: flows.txt, run_on: model}
expect:
  - data_packet_hops == 2943780
  - drops == 0
