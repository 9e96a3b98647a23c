command: "make leaderboard robustness DATA=... METHOD=default SEEDS=0"
commit: "20057c1 or a515f80"
hardware: "AMD EPYC, 2 cores; bf16"
seeds: "0"
columns: ["Task", "Source only", "Frozen stage, held out", "Default"]
rows:
  - ["Office-31 A→D", "96.2", "99.6", "99.6"]
  - ["Office-31 A→W", "95.6", "98.6", "98.6"]
  - ["Office-31 D→A", "81.2", "88.1", "88.1"]
  - ["Office-31 D→W", "98.9", "99.1", "99.1"]
  - ["Office-31 W→A", "80.8", "88.0", "88.0"]
  - ["Office-31 W→D", "99.8", "100.0", "100.0"]
  - ["Office-31, mean", "92.1", "95.6", "95.6"]
  - ["PACS photo→sketch", "87.8", "94.2", "94.5"]
  - ["COIL-20", "98.2", "100.0", "100.0"]
  - ["Shapes, `demo` preset", "95.7", "96.1", "98.8"]
  - ["Particles", "84.5", "88.0", "88.4"]
  - ["Digits", "67.2", "95.5", "92.2"]
