# yaml-language-server: $schema=schema.json
# Times a put (an RDMA write) while another kernel fills the GPU. The put runs at equal priority, then at high
# priority, and then on reserved multiprocessors. The program, examples/green_contexts.cu, fails unless each way is
# much faster than the one before.
fabric:
  topology: {kind: star, hosts: 2}
workloads:
  - name: latency
    command: [../build/examples/green_contexts]
expect:
  - wqes == 3
