fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/11-relaxed-signal, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
