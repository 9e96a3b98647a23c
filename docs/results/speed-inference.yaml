command: "make bench PHOTOS=office31/amazon/images CASES=\"loader inference\""
commit: "1dbfae2; features and predict 319fcab"
hardware: "AMD EPYC, 2 cores, AVX2; features and predict with AVX-512 and bf16, in int8-bf16"
seeds: "0"
columns: ["Job", "Baseline, s", "reshift, s", "Ratio", "Baseline, GB", "reshift, GB", "Of peak"]
rows:
  - ["Loader, 120 views on one core: 64 px", "0.164", "0.014", "12.0", "0.9", "1.2", ""]
  - ["The same, with only reshift also warping", "0.164", "0.019", "8.8", "0.9", "1.2", ""]
  - ["Loader: 224 px", "0.307", "0.102", "3.0", "1.0", "1.3", ""]
  - ["The same, with only reshift also warping", "0.307", "0.143", "2.2", "1.0", "1.3", ""]
  - ["Features: 200 images, 224 px", "44.7", "12.4", "3.6", "1.9", "2.0", "66%"]
  - ["`predict`, with start-up: the same", "50.1", "14.3", "3.5", "1.9", "1.8", "57%"]
