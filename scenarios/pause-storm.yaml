# yaml-language-server: $schema=schema.json
# One NIC accepts no packets for 10 ms. Its PFC pauses spread back through the spine, and stop a flow between two
# healthy hosts for the same time.
fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 2}
  switch: {buffer: 2MB}
nic: {congestion_control: none}
workloads:
  - {name: stuck, run_on: model, flows: [{src: 0, dst: 2, size: 20MB}]}
  - {name: bystander, run_on: model, flows: [{src: 1, dst: 3, size: 20MB}]}
faults:
  - {at: 10us, stuck_receiver: host2, for: 10ms}
expect: [findings.pause-storm >= 1, drops == 0, bystander.fct_max > 10ms]
variants:
  watchdog:  # the switch drops the packets that wait for the stuck NIC
    fabric.pfc.watchdog: {detect: 1ms, restore: 20ms}
    expect: [findings.pause-storm >= 1, drops > 0, bystander.fct_max < 2.5ms]
