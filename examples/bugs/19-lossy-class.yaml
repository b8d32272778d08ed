fabric: {topology: {kind: star, hosts: 2}, pfc: {priorities: [3]}}
workloads: [{name: bug, command: [../../build/examples/bugs/19-lossy-class, faulty]}]
rules: {lossy-class: error}
variants:
  fixed: {workloads.bug.command.1: fixed}
