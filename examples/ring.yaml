# Runs ring.cu on two hosts with two GPUs each. Ranks on the same host access each other's memory directly, and ranks
# on different hosts use the NICs.
fabric:
  topology: {kind: star, hosts: 2}
host: {gpus: 2, nics: 2}
workloads:
  - name: ring
    command: [../build/examples/ring]
expect:
  - wqes == 4
