# The benchmark W2: a fixed permutation of 2 MB flows on a fat tree of 128 hosts, at 100 Gb/s with 1 us links.
# Every data packet is acknowledged, as in the simulators htsim and ns-3.
fabric:
  topology: {file: topology.txt}
  switch: {latency: 0ns}
nic: {ack_every: 1}
workloads:
  - {name: w2, pattern: flows, file: flows.txt, run_on: model}
expect:
  - data_packet_hops == 360882
  - drops == 0
