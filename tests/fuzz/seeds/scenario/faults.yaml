#set variant=slow
#set workloads.a.size=1KiB
fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}
  pfc: {priorities: [3], alpha: 0.5, headroom: 100KB, quanta: 1000, watchdog: {detect: 1ms}}
  qos: {dscp: {26: 3}, service_levels: {1: 2}, strict: [6], weights: {3: 4}}
host: {gpus: 2, nics: 2, nvlink: {rate: 3.6Tbps}}
overrides: [{hosts: [1], mtu: 1024}, {hosts: [3], socket: guest}]
workloads:
  - {name: a, pattern: permutation, size: 1.5MB, start: 1e3ns, class: 2}
  - {command: [./app, "{rank}"], ranks: [0, 1], env: {A: b}, ptx: [p]}
faults:
  - {at: 100us, link_down: [host0.nic1, leaf0], for: 2ms, moves_gids: true}
  - {after: {host: 0, sent: 1MB}, link: [leaf0, spine1], loss: 0.1%, rate: 100 Gb/s}
  - {static_route: {switch: leaf0, to: host2, via: spine0}}
  - {switch_down: spine0}
  - {stuck_receiver: 1}
rules: {hang: warn}
variants: {slow: {fabric.link.rate: 25G}}
expect: [a.fct_max < 1ms, goodput >= 10Gbps, queue_peak <= 1MiB, findings.hang != 1, sim_time_ns > 5]
