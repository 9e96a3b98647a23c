command: "make particles ARGS=\"--size-range 3 ...\""
commit: "319fcab"
hardware: "AMD EPYC, 2 cores"
seeds: "as in the table"
columns: ["Recording", "Detections that touch", "Count, of true"]
rows:
  - ["`--seed 1 --particle-size 26 --particles 48 --frames 40 --size 560`", "44%", "88 of 85"]
  - ["`--seed 2 --particle-size 22 --particles 48 --frames 20 --size 640 --speed 6 --dark true`", "41%", "52 of 53"]
  - ["`--seed 4 --particle-size 24 --particles 36 --frames 50 --size 512 --speed 24`", "45%", "104 of 101"]
