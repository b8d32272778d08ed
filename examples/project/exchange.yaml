fabric:
  topology: {kind: star, hosts: 4}
workloads:
  - name: exchange
    command: [exchange]  # verbatim_add_test puts the folder's programs on PATH
variants:
  lossy: {faults: [{link: [host1, switch0], loss: 0.2}]}
expect:
  - flows_completed == 4
