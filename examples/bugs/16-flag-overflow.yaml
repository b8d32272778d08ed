fabric: {topology: {kind: star, hosts: 3}}
workloads: [{name: bug, command: [../../build/examples/bugs/16-flag-overflow, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
