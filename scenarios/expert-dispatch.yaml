# yaml-language-server: $schema=schema.json
# Compares fabrics for an expert-parallel dispatch on 256 GPUs. Each GPU sends each of its 128 tokens to 8 experts.
# That is 7.6 MB, which takes 155 us on the GPU's own link. The project's README shows the sweep that compares the
# variants.
fabric:
  topology: {kind: leaf_spine, leaves: 16, spines: 8, hosts_per_leaf: 2}
  link: {rate: 400Gbps, delay: 500ns}
  uplink: {rate: 800Gbps}
  cost: {switch: 30000, cable: 900, nic: 1500}  # these prices are made up; use your own
  power: {switch: 900W, cable: 24W, nic: 25W}
host: {gpus: 8, nics: 8}
workloads:
  - {name: dispatch, run_on: model, pattern: dispatch, tokens: 128, top_k: 8, hidden: 7168, dtype: fp8}
expect: [flows_failed == 0, drops == 0, duration > 155us]
variants:
  ecmp: {fabric.routing: ecmp}
  adaptive: {fabric.routing: adaptive}
  spray: {fabric.routing: spray}
  infiniband: {fabric.kind: infiniband}
  voq: {fabric.kind: voq}
  healthy: {faults: []}
  uplink-down: {faults: [{link_down: [leaf0, spine0]}]}
