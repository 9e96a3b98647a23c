command: "python -m experiments.benchmarks.audit_simulation RUN..."
commit: "20057c1 or a515f80"
hardware: "AMD EPYC, 2 cores"
seeds: "0"
columns: ["Task", "Accuracy", "False certificates", "Accuracy interval covers", "Certified after 100 answers, median"]
rows:
  - ["Radar", "91.8", "1.6", "96.2", "0.0"]
  - ["Blood cells", "62.1", "0.0", "100.0", "0.0"]
  - ["Solar cells", "57.0", "1.4", "96.3", "0.0"]
  - ["Leaf diseases", "54.7", "3.6", "96.2", "0.0"]
  - ["Aerial scenes", "83.7", "3.1", "95.3", "0.0"]
  - ["Steel defects", "95.0", "2.5", "96.2", "0.0"]
  - ["Road signs", "94.6", "2.1", "94.6", "0.0"]
  - ["Fruit", "82.5", "3.1", "95.2", "0.0"]
  - ["Characters", "95.4", "2.6", "96.4", "0.0"]
  - ["Circuit boards", "22.5", "2.2", "97.7", "0.0"]
  - ["Office-31 A→W", "98.6", "0.4", "96.6", "90.7"]
  - ["PACS photo→sketch", "93.9", "2.5", "95.4", "0.0"]
