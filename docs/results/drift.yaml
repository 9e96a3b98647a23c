command: "make drift DATA=... TASK=\"aerial blood sar solar plant pacs-half office31-W-A\""
commit: "fb3025a"
hardware: "AMD EPYC, 2 cores"
seeds: "0"
columns: ["Task", "False alarms", "Blur", "Darkness", "Noise", "Other objects", "Withheld classes"]
rows:
  - ["Office-31 W→A", "0.0", "100", "100", "100", "100", "95.5"]
  - ["PACS photo→sketch", "1.5", "100", "100", "100", "100", "100"]
  - ["Aerial scenes", "1.5", "100", "100", "100", "100", "100"]
  - ["Blood cells", "0.0", "100", "100", "100", "100", "6.0"]
  - ["Radar", "1.0", "100", "100", "100", "100", "6.5"]
  - ["Leaf diseases", "0.5", "100", "100", "100", "100", "3.0"]
  - ["Solar cells", "0.0", "100", "-", "100", "100", "Two classes"]
