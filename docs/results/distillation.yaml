command: "make leaderboard DATA=... METHOD=distilled SEEDS=0"
commit: "8d4e548, with --fine-tune false for blood cells; int8 files 3f76cc2"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Task", "Test images", "Teacher", "Student", "Student, int8"]
rows:
  - ["Office-31 A→W", "208", "98.1", "97.1", "97.6"]
  - ["PACS photo→sketch", "493", "94.3", "91.3", "90.9"]
  - ["Radar", "139", "95.7", "93.5", "91.4"]
  - ["Blood cells", "75", "66.7", "56.0", "54.7"]
  - ["Solar cells", "250", "66.4", "62.4", "61.6"]
  - ["Leaf diseases", "260", "53.5", "50.0", "48.8"]
  - ["Aerial scenes", "175", "84.6", "86.9", "86.3"]
  - ["Mean", "", "79.9", "76.7", "75.9"]
