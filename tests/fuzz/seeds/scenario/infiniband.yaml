fabric:
  kind: infiniband
  topology: {links: [[host0..3, leaf0], {link: [leaf0, spine0..1], count: 2, rate: 200Gbps, delay: 1us}]}
  routing: adaptive
  credits: {buffer: 64KiB}
  fecn: {threshold: 8KB, marking_rate: 1}
  reduction: {slots: 4}
nic: {congestion_control: {kind: ibcc, ccti_limit: 20}, recovery: go_back_n, reorder_timeout: 5us}
