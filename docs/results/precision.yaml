command: "make leaderboard DATA=... METHOD=without-fine-tuning SEEDS=0 ARGS=\"--precision ...\""
commit: "ac69238 or d247eb4"
hardware: "AMD EPYC with AVX-512 and bf16, one core for each run"
seeds: "0"
columns: ["Precision", "Radar", "Blood", "Solar", "Leaves", "Aerial", "Steel", "Signs", "Fruit", "Characters", "Boards", "Mean"]
rows:
  - ["bf16", "39.3", "59.1", "57.7", "55.4", "85.1", "36.0", "83.2", "81.5", "91.2", "22.5", "61.1"]
  - ["`int8-bf16`", "45.5", "62.1", "57.1", "54.1", "84.0", "35.8", "82.6", "85.3", "90.3", "22.7", "62.0"]
