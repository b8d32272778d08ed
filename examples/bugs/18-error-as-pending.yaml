fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/18-error-as-pending, faulty]}]
faults: [{link_down: [host1, switch0]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
