# yaml-language-server: $schema=schema.json
# Eight GPUs each write 2 MB to a ninth, through one RoCE switch. The switch's queue grows until the switch marks
# packets and pauses its inputs, and DCQCN then slows the senders. The receiver's kernel checks every byte.
#
# Try:  --set fabric.ecn=false                          uses PFC alone
#       --set fabric.pfc=false --set fabric.ecn=false   causes drops, and go-back-N retransmissions
version: 1
seed: 1
fabric:
  kind: roce
  topology: {kind: star, hosts: 9}
  link: {rate: 400Gbps, delay: 500ns}
  mtu: 4096
  switch: {latency: 400ns, buffer: 4MiB}
  pfc: true
  ecn: {kmin: 150KB, kmax: 1500KB, pmax: 0.2}
nic:
  profile: connectx7
  congestion_control: dcqcn
workloads:
  - name: gather
    pattern: incast
    to: 0
    size: 2MB
    run_on: auto  # gpu if Verbatim was built with CUDA, else cpu
expect:
  - flows_failed == 0
  - drops == 0
