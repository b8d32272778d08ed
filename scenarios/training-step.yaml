# yaml-language-server: $schema=schema.json
# One training step of 4 layers on 16 GPUs computes for 6 ms. Each layer's gradients are all-reduced during the next
# layer's backward pass, so only the last all-reduce, of 0.32 ms, adds to the step's time. In the variant `shared`,
# other tenants' traffic makes the step longer.
fabric:
  topology: {kind: leaf_spine, leaves: 4, spines: 4, hosts_per_leaf: 4}
workloads:
  - {name: step, run_on: model, pattern: training_step, layers: 4, forward: 500us, backward: 1ms, gradients: 8MiB}
expect: [step.duration > 6.3ms, step.duration < 6.5ms]
variants:
  shared:
    workloads:
      - {name: step, run_on: model, pattern: training_step, layers: 4, forward: 500us, backward: 1ms, gradients: 8MiB}
      - {name: tenants, run_on: model, pattern: poisson, sizes: flow-sizes.txt, load: 40%, duration: 7ms}
    expect: [drops == 0, step.duration > 6.5ms]
