# yaml-language-server: $schema=schema.json
# A host's link is down for 100 us in the middle of a 0.4 ms transfer. With little in flight behind the gap, the
# sender learns of the loss only from its timer, so the flap costs a whole ACK timeout: 67 ms at the usual setting.
fabric:
  topology: {kind: star, hosts: 2}
nic: {ack_timeout: 14}
workloads:
  - {name: transfer, run_on: model, flows: [{src: 0, dst: 1, size: 20MB}]}
faults:
  - {at: 350us, link_down: [host1, switch0], for: 100us}
expect: [flows_failed == 0, fct_max > 67ms]
variants:
  short-timeout: {nic.ack_timeout: 6, expect: [flows_failed == 0, fct_max < 1.2ms]}  # 262 us
  too-short:  # eight tries of 8 us end before the link returns
    nic.ack_timeout: 1
    expect: [flows_failed == 1]
