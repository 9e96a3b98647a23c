command: "make bench PHOTOS=office31/amazon/images"
commit: "d94f496"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Job", "Baseline, s", "reshift, s", "Ratio", "Baseline, GB", "reshift, GB", "Of peak"]
rows:
  - ["MuVo step, `released`: ResNet-18, 64 px", "1.60", "0.79", "2.0", "1.1", "1.6", "74%"]
  - ["The same, `paper`", "1.60", "0.64", "2.5", "1.1", "1.6", "79%"]
  - ["MuVo step, `released`: ResNet-34, 224 px", "18.3", "11.2", "1.6", "4.0", "5.7", "128%"]
  - ["The same, `paper`", "18.3", "9.7", "1.9", "4.0", "6.1", "129%"]
  - ["Ten review rounds: 1,320 images", "40.6", "9.4", "4.3", "0.2", "1.1", ""]
  - ["13,200 images", "694", "45.4", "15.3", "0.8", "1.4", ""]
  - ["`render`, 360 images: 64 px", "5.6", "3.0", "1.9", "0.3", "0.3", ""]
  - ["224 px", "41.1", "19.3", "2.1", "0.3", "0.3", ""]
  - ["`--help`", "5.6", "0.23", "25", "0.9", "0.1", ""]
  - ["A usage error", "5.2", "0.23", "23", "0.9", "0.1", ""]
