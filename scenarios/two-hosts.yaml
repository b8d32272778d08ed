# yaml-language-server: $schema=schema.json
# One host writes 1 MB to another. Real hardware can measure both expectations, so you can also run this scenario with
# --on hardware.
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
