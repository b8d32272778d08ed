# yaml-language-server: $schema=schema.json
# A latency-critical put beside a kernel that fills the GPU: at equal priority, at high priority, and on reserved
# multiprocessors. The program, examples/green_contexts.cu, fails unless each way is much faster than the one before.
fabric:
  topology: {kind: star, hosts: 2}
workloads:
  - name: latency
    command: [../build/examples/green_contexts]
expect:
  - wqes == 3
