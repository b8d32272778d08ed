fabric: {topology: {kind: star, hosts: 2}, routing: adaptive}
workloads: [{name: bug, command: [../../build/examples/bugs/12-absolute-head, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
