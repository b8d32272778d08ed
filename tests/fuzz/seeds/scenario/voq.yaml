fabric:
  kind: voq
  topology: {kind: three_tier, pods: 2, leaves: 2, spines: 1, hosts_per_leaf: 2, cores: 2}
  voq: {cell: 256, credit: 4KiB, egress_buffer: auto, on_chip: 1MiB, deep_rate: 1T, speedup: 1.2, timeout: 9us}
nic: {profile: ideal, congestion_control: {preset: hpcc, rpg_max_rate: 0, rpg_time_reset: 300us}}
