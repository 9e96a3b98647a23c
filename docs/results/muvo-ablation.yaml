command: "make ablations DATA=... TASK=D-A METHOD=\"table3-a table3-b table3-c table3-d table3-e\" ARGS=\"--dataset office31 --backbone resnet18.tv_in1k --image-size 64 --steps 600\""
commit: "219da04"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Table 3's (a), S+T", "(b), with debiasing", "(c), with negatives", "(d), with consistency", "(e), `paper`", "`released`"]
rows:
  - ["37.4", "41.4", "45.2", "33.5", "39.2", "40.5"]
