command: "make leaderboard robustness DATA=... METHOD=\"default to-label\" SEEDS=0"
commit: "20057c1 or a515f80"
hardware: "AMD EPYC, 2 cores; bf16"
seeds: "0"
columns: ["Task", "Source only", "Frozen stage, held out", "Default", "30 labels", "100 labels"]
rows:
  - ["Radar", "30.2", "47.5", "91.8", "94.3", "99.1"]
  - ["Blood cells", "55.4", "38.6", "62.1", "89.2", "90.4"]
  - ["Solar cells", "64.2", "57.0", "57.0", "76.8", "82.0"]
  - ["Leaf diseases", "47.2", "55.4", "55.3", "54.9", "58.1"]
  - ["Aerial scenes", "60.1", "80.9", "83.7", "88.1", "90.3"]
  - ["Steel defects", "43.7", "36.0", "95.0", "99.8", "100.0"]
  - ["Road signs", "79.5", "83.9", "94.7", "95.6", "98.8"]
  - ["Fruit", "75.6", "82.3", "82.6", "89.6", "92.5"]
  - ["Characters", "88.2", "90.9", "95.7", "95.1", "94.5"]
  - ["Circuit boards", "21.3", "23.6", "22.5", "50.7", "76.6"]
  - ["Mean", "56.5", "59.6", "74.0", "83.4", "88.2"]
