fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/20-fixed-gid-index, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
