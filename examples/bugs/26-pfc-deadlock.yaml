# Static routes send packets down to a leaf and up again, as happens to flooded packets. Four buffers then wait for
# each other in a cycle of PFC pauses.
fabric:
  topology: {kind: leaf_spine, leaves: 4, spines: 2, hosts_per_leaf: 1}
  switch: {buffer: 1MB}
  pfc: {alpha: 0.02}
nic: {congestion_control: none, ack_timeout: 10}
workloads: [{name: w, run_on: model, size: 20MB, start: 1us, flows: [{src: 0, dst: 2}, {src: 1, dst: 3}, {src: 2, dst: 1}, {src: 3, dst: 0}]}]
faults:
  - static_route: {switch: leaf0, to: host2, via: spine0}
  - static_route: {switch: spine0, to: host2, via: leaf1}
  - static_route: {switch: leaf1, to: host2, via: spine1}
  - static_route: {switch: leaf1, to: host3, via: spine1}
  - static_route: {switch: spine1, to: host3, via: leaf0}
  - static_route: {switch: leaf0, to: host3, via: spine0}
  - static_route: {switch: leaf2, to: host1, via: spine1}
  - static_route: {switch: spine1, to: host1, via: leaf0}
  - static_route: {switch: leaf0, to: host1, via: spine0}
  - static_route: {switch: leaf3, to: host0, via: spine0}
  - static_route: {switch: spine0, to: host0, via: leaf1}
  - static_route: {switch: leaf1, to: host0, via: spine1}
variants:
  fixed: {faults: []}
