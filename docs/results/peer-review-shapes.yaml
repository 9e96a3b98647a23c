command: "make shapes"
commit: "d247eb4; ivis 50d245a"
hardware: "AMD EPYC in bf16, one core for each run; ivis on 2 cores of an Intel Xeon (r1) or an AMD EPYC with AVX2 (r2)"
seeds: "as in the table"
columns: ["Variant", "Seeds", "Maximum rounds", "Source only", "reshift", "The paper"]
rows:
  - ["t-SNE, r1", "0, 1, 2", "30", "72.8, 74.8, 68.2", "93.3 (93.8, 91.9, 94.1)", "about 87 to 89"]
  - ["t-SNE, r2", "0", "15", "72.8", "75.7", "about 65"]
  - ["Confidence only", "0, 1", "30", "72.8, 74.8", "76.1 (74.4, 77.7)", "about 58"]
  - ["ivis, r1", "0", "15", "60.9", "77.0", "about 78"]
  - ["ivis, r2", "0", "15", "61.1", "56.3", "about 65"]
