fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: bug, command: [../../build/examples/bugs/22-cached-gid, faulty]}]
faults: [{at: 1ms, link_down: [host0, switch0], for: 100us, moves_gids: true}]
rules: {unroutable-gid: error}
variants:
  fixed: {workloads.bug.command.1: fixed}
