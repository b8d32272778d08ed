# Runs put.cu as two ranks, one on each host. To run your own program, change the command.
fabric:
  topology: {kind: star, hosts: 2}
workloads:
  - name: put
    command: [../build/examples/put]
expect:
  - wqes == 2
