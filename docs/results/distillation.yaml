command: "make leaderboard DATA=... METHOD=distilled SEEDS=0"
commit: "d247eb4; radar and blood cells fb3025a"
hardware: "AMD EPYC with AVX-512 and bf16, one core for each run"
seeds: "0"
columns: ["Task", "Test images", "Teacher", "Student", "Student, int8"]
rows:
  - ["Office-31 A→W", "208", "99.0", "99.0", "99.0"]
  - ["PACS photo→sketch", "493", "93.5", "91.3", "90.9"]
  - ["Radar", "139", "86.3", "88.5", "88.5"]
  - ["Blood cells", "75", "56.0", "61.3", "60.0"]
  - ["Solar cells", "250", "52.0", "49.6", "49.6"]
  - ["Leaf diseases", "260", "48.1", "46.5", "45.0"]
  - ["Aerial scenes", "175", "81.1", "88.0", "88.6"]
  - ["Mean", "", "73.7", "74.9", "74.5"]
