command: "make shapes"
commit: "50d245a"
hardware: "2 cores of an Intel Xeon (AMX) or an AMD EPYC (AVX2)"
seeds: "as in the table"
columns: ["Variant", "Seeds", "Maximum rounds", "CPU", "Source only", "reshift", "The paper"]
rows:
  - ["t-SNE, r1", "0, 1, 2", "30", "AMX", "60.9, 73.8, 68.4", "94.1 (97.6, 95.3, 89.4)", "about 87 to 89"]
  - ["ivis, r1", "0", "15", "AMX", "60.9", "77.0", "about 78"]
  - ["t-SNE, r2", "0", "15", "AMX", "60.9", "58.5", "about 65"]
  - ["ivis, r2", "0", "15", "AVX2", "61.1", "56.3", "about 65"]
  - ["Confidence only", "0", "30", "AVX2", "61.1", "60.7", "about 58"]
