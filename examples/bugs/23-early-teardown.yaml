fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/23-early-teardown, faulty]}]
rules: {error-completion: error}
variants:
  fixed: {workloads.bug.command.1: fixed}
