command: "make office31 DATA=... TASK=W-A SHOTS=3 METHOD=\"source-only-augmented paper released muvo\" ARGS=\"--backbone resnet18.tv_in1k --image-size 112 --steps 2000 --evaluate-every 200\""
commit: "a43bd3d"
hardware: "AMD EPYC, one core for each run; bf16"
seeds: "0"
columns: ["Variant", "Last step", "Best validation step", "Mean of the last four evaluations"]
rows:
  - ["S+T, with the default config's augmentation and optimiser", "60.2", "60.2", "60.2"]
  - ["MuVo, `paper`", "65.3", "65.3", "63.3"]
  - ["MuVo, `released`", "67.3", "67.3", "65.6"]
  - ["MuVo, the default config", "68.9", "68.9", "68.7"]
