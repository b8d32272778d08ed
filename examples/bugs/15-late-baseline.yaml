schedule: hostile
fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/15-late-baseline, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
