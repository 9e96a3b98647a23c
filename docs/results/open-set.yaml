command: "reshift adapt"
commit: "55dbd0d"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0, 1 and 2"
columns: ["Task", "No labels", "30 labels"]
rows:
  - ["A→W", "97.1", "97.6"]
  - ["W→A", "96.1", "94.8"]
  - ["Mean", "96.6", "96.2"]
