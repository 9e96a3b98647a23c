command: "make leaderboard DATA=... METHOD=\"default to-label\""
commit: "19e9a2e"
hardware: "AMD EPYC, 2 cores, AVX2; int8"
seeds: "0, 1 and 2; only 0 for source only, radar and blood cells"
columns: ["Task", "Source only", "Default", "30 labels", "100 labels"]
rows:
  - ["Radar", "28.9", "89.6", "99.8", "100.0"]
  - ["Blood cells", "56.4", "61.1", "81.3", "92.4"]
  - ["Solar cells", "66.0", "64.3 ± 0.3", "80.2 ± 0.6", "86.2 ± 1.0"]
  - ["Leaf diseases", "46.8", "58.7 ± 0.4", "59.2 ± 0.6", "62.1 ± 0.4"]
  - ["Aerial scenes", "59.6", "87.7 ± 0.3", "89.9 ± 0.4", "94.2 ± 0.3"]
  - ["Mean", "51.5", "72.3", "82.1", "87.0"]
