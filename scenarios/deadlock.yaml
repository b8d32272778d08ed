# yaml-language-server: $schema=schema.json
# Three switches form a triangle. For 100 us, each sends packets the long way round, as can happen while routing
# converges. Each switch then holds packets that wait for room in the next switch's buffer. This PFC deadlock remains
# after the routes are correct again. In the variant `watchdog`, the PFC watchdog breaks it.
fabric:
  topology:
    links: [[host0, switch0], [host1, switch1], [host2, switch2], [switch0, switch1], [switch1, switch2], [switch2, switch0]]
  switch: {buffer: 1MB}
  pfc: {alpha: 0.02}
nic: {congestion_control: none, ack_timeout: 10}
workloads:
  - {name: round, run_on: model, size: 20MB, start: 1us, flows: [{src: 0, dst: 2}, {src: 1, dst: 0}, {src: 2, dst: 1}]}
faults:
  - {for: 100us, static_route: {switch: switch0, to: host2, via: switch1}}
  - {for: 100us, static_route: {switch: switch1, to: host0, via: switch2}}
  - {for: 100us, static_route: {switch: switch2, to: host1, via: switch0}}
expect: [findings.deadlock == 1, flows_failed == 3, findings.hang >= 1]
variants:
  watchdog:
    fabric.pfc.watchdog: {detect: 200us, restore: 200us}
    expect: [findings.deadlock >= 1, flows_completed == 3]
