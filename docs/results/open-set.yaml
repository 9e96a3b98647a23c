command: "reshift adapt --fine-tune false"
commit: "20057c1 or a515f80"
hardware: "AMD EPYC, 2 cores; bf16"
seeds: "0"
columns: ["Task", "Known classes", "Unknown", "H-score"]
rows:
  - ["A→W", "98.7", "96.0", "97.3"]
  - ["W→A", "95.7", "96.7", "96.2"]
  - ["Mean", "97.2", "96.4", "96.8"]
