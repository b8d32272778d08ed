fabric: {topology: {kind: star, hosts: 2}, link: {rate: 100Gbps}}
workloads: [{name: bug, command: [../../build/examples/bugs/07-lapped-ring, faulty]}]
variants:
  fixed: {workloads.bug.command.1: fixed}
