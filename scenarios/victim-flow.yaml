# yaml-language-server: $schema=schema.json
# PFC pauses a whole link, not one flow. Five hosts send to host 4, so its leaf pauses the spine, and the spine pauses
# leaf 0. The victim flow shares only leaf 0's uplink with the incast. That uplink has enough bandwidth for both, but
# the pauses slow the victim anyway. Alone, the victim takes 0.2 ms.
fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 4}
  uplink: {rate: 1600Gbps}
  switch: {buffer: 4MiB}
nic: {congestion_control: none}
workloads:
  - {name: incast, run_on: model, pattern: incast, to: 4, ranks: [0, 1, 2, 6, 7], size: 20MB}
  - {name: victim, run_on: model, flows: [{src: 3, dst: 5, size: 10MB, start: 200us}]}
expect: [drops == 0, pfc_pauses > 0, victim.fct_max > 600us]
variants:
  own-class:  # PFC pauses each priority separately, so another priority escapes
    workloads.victim.flows.0.class: 4
    expect: [victim.fct_max < 230us]
  voq:  # a scheduled fabric has a queue for each destination
    fabric.kind: voq
    expect: [victim.fct_max < 230us]
