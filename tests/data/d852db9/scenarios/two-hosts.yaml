# yaml-language-server: $schema=schema.json
# One host puts 1 MB to another. Hardware can measure all that this expects, so try it with --on hardware too.
fabric:
  topology: {kind: star, hosts: 2}
workloads:
  - name: copy
    pattern: flows
    flows: [{src: 0, dst: 1, size: 1MB}]
    run_on: auto
expect:
  - bytes_verified == 1MB
  - flows_failed == 0
