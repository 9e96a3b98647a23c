command: "make particles ARGS=..."
commit: "55dbd0d"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "as in the table"
columns: ["Recording", "Detection F1", "Shape accuracy", "Median orientation error", "Count, of true", "Orientation found"]
rows:
  - ["`--seed 11 --light-turn 290 --light-tilt 28 --noise 0.02`", "1.000", "100.0", "1.7°", "45 of 45", "uniform"]
  - ["`--seed 7 --dark true --light-turn 200 --light-tilt 35 --spread 10`", "1.000", "100.0", "1.6°", "50 of 49", "preferred: tilt 30°, azimuth 52° and 58°"]
  - ["`--seed 8 --light-turn 100 --light-tilt 10 --noise 0.03 --blur 1.3 --vignetting 0.6 --particles 30`", "0.997", "92.9", "1.9°", "57 of 56", "uniform"]
