fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/01-ready-before-fence, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
