command: "make leaderboard DATA=... METHOD=default"
commit: "19e9a2e; the paper's counts 1dbfae2"
hardware: "AMD EPYC, 2 cores, AVX2; int8"
seeds: "0, 1 and 2; only 0 for source only and the paper's counts"
columns: ["Task", "Source only", "Default"]
rows:
  - ["Office-31 A→D", "96.8", "99.6 ± 0.0"]
  - ["A→W", "95.5", "99.0 ± 0.1"]
  - ["D→A", "81.2", "87.9 ± 0.2"]
  - ["D→W", "98.7", "99.1 ± 0.0"]
  - ["W→A", "80.7", "87.2 ± 0.0"]
  - ["W→D", "100.0", "100.0 ± 0.0"]
  - ["Office-31, mean", "92.1", "95.5"]
  - ["PACS photo→sketch", "87.7", "95.0 ± 0.0"]
  - ["COIL-20", "97.9", "100.0 ± 0.0"]
  - ["Shapes, `demo` preset", "91.2", "100.0 ± 0.0"]
  - ["Shapes, the paper's counts at 64 px", "91.2", "100.0"]
  - ["Particles", "74.2", "94.1 ± 0.1"]
  - ["Digits", "70.5", "94.5 ± 0.2"]
