command: "make office31 DATA=... TASK=W-A SHOTS=3 METHOD=\"source-only-augmented released\" ARGS=\"--backbone resnet18.tv_in1k --image-size 112 --steps 2000 --evaluate-every 200\""
commit: "a43bd3d"
hardware: "AMD EPYC, one core for each run; bf16"
seeds: "0"
columns: ["Step", "200", "400", "600", "800", "1,000", "1,200", "1,400", "1,600", "1,800", "2,000"]
rows:
  - ["`source-only-augmented`", "49.9", "53.0", "55.9", "55.4", "57.6", "59.0", "60.0", "60.4", "60.3", "60.2"]
  - ["`released`", "56.6", "62.5", "63.1", "63.0", "63.9", "64.9", "64.3", "65.6", "65.4", "67.3"]
