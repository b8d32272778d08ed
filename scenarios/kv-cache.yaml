# yaml-language-server: $schema=schema.json
# Four prefill ranks each compute a KV cache with 32 layers of 4 MB, and send each layer while they compute the next.
# A layer takes 100 us to compute and 86 us to send, so only the last layer's transfer adds to the total time. At
# 100 Gb/s (the variant `slow`), every layer's transfer adds to it.
fabric:
  topology: {kind: star, hosts: 36}
workloads:
  - {name: cache, run_on: model, pattern: kv_cache, prefill: 0..3, decode: 4..35, layers: 32, tokens: 1024,
     token_size: 4KiB, compute: 100us}
expect: [duration > 3.28ms, duration < 3.3ms]
variants:
  slow: {fabric.link.rate: 100Gbps, expect: [duration > 10.9ms]}
