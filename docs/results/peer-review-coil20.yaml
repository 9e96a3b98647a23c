command: "make coil20"
commit: "50d245a"
hardware: "2 cores of an Intel Xeon (AMX) or an AMD EPYC (AVX2)"
seeds: "0"
columns: ["Variant", "CPU", "Accuracy"]
rows:
  - ["Source only", "AVX2", "83.8"]
  - ["Confidence only", "AVX2", "93.9"]
  - ["t-SNE, r1, on pixels", "AVX2", "83.0"]
  - ["t-SNE, r1, on the backbone's features", "AMX", "84.5"]
