# yaml-language-server: $schema=schema.json
# A host's link is down for 100 us during a transfer that takes 0.4 ms. Few packets follow the lost ones, so the
# sender learns of the loss only when its ACK timer expires. The outage therefore costs a whole ACK timeout, which is
# 67 ms at the usual setting.
fabric:
  topology: {kind: star, hosts: 2}
nic: {ack_timeout: 14}
workloads:
  - {name: transfer, run_on: model, flows: [{src: 0, dst: 1, size: 20MB}]}
faults:
  - {at: 350us, link_down: [host1, switch0], for: 100us}
expect: [flows_failed == 0, fct_max > 67ms]
variants:
  short-timeout: {nic.ack_timeout: 6, expect: [flows_failed == 0, fct_max < 1.2ms]}  # a timeout of 262 us
  too-short:  # the sender makes eight attempts, 8 us apart, and gives up before the link is back
    nic.ack_timeout: 1
    expect: [flows_failed == 1]
