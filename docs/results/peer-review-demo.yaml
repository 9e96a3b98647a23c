command: "reshift adapt --method peerreview --preset paper --image-size 32 --rounds 12 ..."
commit: "ac69238"
hardware: "AMD EPYC, one core for each run"
seeds: "0, 1, 2"
columns: ["Precision", "Source only", "Last round"]
rows:
  - ["bf16", "50.0, 54.0, 49.8", "83.0, 78.3, 89.0"]
  - ["float32", "61.0, 50.0, 50.0", "68.8, 76.3, 50.0"]
