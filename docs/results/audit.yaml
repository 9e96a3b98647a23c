command: "python -m experiments.benchmarks.audit_simulation RUN"
commit: "55dbd0d"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Task", "Accuracy", "False certificates", "Accuracy interval covers", "Count interval covers, worst class", "Width of counts", "Certified, median"]
rows:
  - ["Office-31 A→W", "98.6", "0.0", "99.0", "100.0", "0.58", "99.5"]
  - ["W→A", "87.1", "0.8", "96.5", "97.1", "0.65", "0.0"]
  - ["PACS photo→sketch", "94.3", "1.1", "98.6", "96.9", "0.46", "89.8"]
  - ["Radar", "87.8", "0.4", "98.4", "95.6", "0.50", "0.0"]
  - ["Blood cells", "61.7", "0.0", "96.1", "94.3", "0.77", "0.0"]
  - ["Solar cells", "63.4", "0.0", "97.5", "96.3", "0.91", "0.0"]
  - ["Leaf diseases", "58.1", "0.0", "96.4", "94.7", "0.75", "0.0"]
  - ["Aerial scenes", "86.4", "1.0", "96.7", "96.3", "0.54", "0.0"]
