# One NIC stops processing received packets. Its PFC pauses spread through the fabric until they also stop an
# unrelated flow.
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 2}, switch: {buffer: 2MB}}
workloads:
  - {name: stuck, run_on: model, flows: [{src: 0, dst: 2, size: 20MB}]}
  - {name: bystander, run_on: model, flows: [{src: 1, dst: 3, size: 20MB}]}
faults: [{at: 10us, stuck_receiver: host2, for: 20ms}]
rules: {pause-storm: error}
variants:
  fixed: {faults: []}
