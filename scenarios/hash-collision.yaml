# yaml-language-server: $schema=schema.json
# Eight flows cross a fabric with eight spines, so each flow could have its own spine and take 0.2 ms. But ECMP hashes
# the flows onto the spines at random, and the chance of no collision is 8!/8^8, or 0.2%. Two flows that share a spine
# take twice as long.
fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 8, hosts_per_leaf: 8}
  routing: ecmp
nic: {congestion_control: none}
workloads:
  - name: pairs
    run_on: model
    size: 10MB
    flows: [{src: 0, dst: 8}, {src: 1, dst: 9}, {src: 2, dst: 10}, {src: 3, dst: 11},
            {src: 4, dst: 12}, {src: 5, dst: 13}, {src: 6, dst: 14}, {src: 7, dst: 15}]
expect: [drops == 0, fct_max > 400us]
variants:
  spray: {fabric.routing: spray, expect: [fct_max < 230us]}
  adaptive: {fabric.routing: adaptive, expect: [fct_max < 230us]}
