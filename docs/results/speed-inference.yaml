command: "make bench PHOTOS=office31/amazon/images CASES=\"loader inference\""
commit: "1dbfae2"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Job", "Baseline, s", "reshift, s", "Ratio", "Baseline, GB", "reshift, GB", "Of peak"]
rows:
  - ["Loader, 120 views on one core: 64 px", "0.164", "0.014", "12.0", "0.9", "1.2", ""]
  - ["The same, with only reshift also warping", "0.164", "0.019", "8.8", "0.9", "1.2", ""]
  - ["Loader: 224 px", "0.307", "0.102", "3.0", "1.0", "1.3", ""]
  - ["The same, with only reshift also warping", "0.307", "0.143", "2.2", "1.0", "1.3", ""]
  - ["Features: 20 images, 64 px", "2.39", "2.82", "0.8", "1.1", "1.4", "22%"]
  - ["200 images, 224 px", "44.5", "32.5", "1.4", "1.9", "2.3", "123%"]
  - ["`predict`, with start-up: 20 images, 64 px", "10.5", "7.0", "1.5", "1.1", "1.6", "9%"]
  - ["200 images, 224 px", "50.2", "38.5", "1.3", "1.9", "2.7", "104%"]
