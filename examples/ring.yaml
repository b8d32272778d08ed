# ring.cu on two hosts of two GPUs. Within a host the ranks use each other's memory, and between hosts the NICs.
fabric:
  topology: {kind: star, hosts: 2}
host: {gpus: 2, nics: 2}
workloads:
  - name: ring
    command: [../build/examples/ring]
expect:
  - wqes == 4
