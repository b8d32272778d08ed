# yaml-language-server: $schema=schema.json
# RoCE runs without PFC on a long link that loses one packet in a hundred. After each loss, go-back-N resends a whole
# round trip of packets, which is about 250 here, so only 100 of every 350 packets are useful. Selective repeat (the
# variant `selective`) resends only the lost packets.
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
