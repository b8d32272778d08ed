fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/21-fixed-mtu, faulty]}]
overrides: [{hosts: [1], mtu: 1024}]
variants:
  fixed: {workloads.bug.command.1: fixed}
