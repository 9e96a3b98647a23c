command: "make scale"
commit: "1dbfae2"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Pool", "Seconds", "Ratio", "Peak memory"]
rows:
  - ["10,000", "42", "1.0", "1.5 GB"]
  - ["100,000", "270", "6.4", "2.9 GB"]
