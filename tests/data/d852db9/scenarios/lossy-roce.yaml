# yaml-language-server: $schema=schema.json
# RoCE with no PFC, on a long link that loses one packet in a hundred. Go-back-N sends a round trip's worth again for
# each loss, which is about 250 packets here, so it keeps 100 in 350. Selective repeat sends only the lost ones.
fabric:
  topology: {kind: star, hosts: 2}
  link: {rate: 400Gbps, delay: 5us}
  pfc: false
nic: {recovery: go_back_n, ack_timeout: 5}
workloads:
  - {name: transfer, run_on: model, flows: [{src: 0, dst: 1, size: 50MB}]}
faults:
  - {link: [host1, switch0], loss: 1%}
expect: [drops > 0, goodput < 140Gbps]
variants:
  selective: {nic.recovery: selective_repeat, expect: [drops > 0, retransmits < 1000, goodput > 200Gbps]}
