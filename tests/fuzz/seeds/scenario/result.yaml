{"verdict": "pass", "scenario": {"host": {"gpus": 2},
  "fabric": {"kind": "nvlink", "topology": {"kind": "rail", "hosts": 4, "hosts_per_leaf": 2}}}}
