command: "make leaderboard DATA=... METHOD=trust"
commit: "19e9a2e"
hardware: "AMD EPYC, 2 cores, AVX2; int8"
seeds: "0, 1 and 2; only 0 for radar and blood cells"
columns: ["Task", "Accuracy", "Estimated", "Accepted", "Error among accepted", "Flagged out of distribution"]
rows:
  - ["Radar", "89.6", "61.2", "4.6", "0.0", "0.0"]
  - ["Blood cells", "61.1", "49.2", "0.7", "0.0", "0.0"]
  - ["Solar cells", "64.3", "72.7", "16.3", "6.5", "0.9"]
  - ["Leaf diseases", "58.7", "68.6", "23.1", "23.1", "0.5"]
  - ["Aerial scenes", "87.7", "82.8", "38.3", "1.7", "0.0"]
  - ["Office-31 A→D", "99.6", "98.9", "92.3", "0.4", "0.0"]
  - ["A→W", "99.0", "97.9", "87.5", "0.2", "0.4"]
  - ["D→A", "87.9", "92.9", "71.5", "1.8", "0.4"]
  - ["D→W", "99.1", "99.0", "94.6", "0.6", "0.4"]
  - ["W→A", "87.2", "94.0", "74.3", "2.8", "0.2"]
  - ["W→D", "100.0", "99.0", "94.0", "0.0", "0.6"]
  - ["PACS photo→sketch", "95.0", "96.4", "84.4", "0.7", "0.7"]
  - ["COIL-20", "100.0", "99.0", "93.2", "0.0", "0.4"]
  - ["Shapes, `demo` preset", "100.0", "99.0", "94.0", "0.0", "0.0"]
  - ["Particles", "95.2", "97.2", "87.1", "2.0", "0.2"]
  - ["Digits", "94.5", "90.9", "58.4", "0.1", "0.1"]
