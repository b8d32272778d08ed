fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/10-signal-on-another-qp, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
