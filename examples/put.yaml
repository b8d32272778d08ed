# Runs a program of your own, here put.cu, as two ranks.
fabric:
  topology: {kind: star, hosts: 2}
workloads:
  - name: put
    command: [../build/examples/put]
expect:
  - wqes == 2
