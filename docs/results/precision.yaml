command: "reshift adapt --precision ..."
commit: "55dbd0d to 1dbfae2"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Precision", "Radar", "Blood", "Solar", "Leaves", "Aerial"]
rows:
  - ["int8", "89.6", "61.1", "64.0", "58.3", "87.9"]
  - ["float32", "89.6", "62.4", "64.5", "57.3", "88.9"]
  - ["bf16", "unmeasured", "59.4", "unmeasured", "unmeasured", "unmeasured"]
