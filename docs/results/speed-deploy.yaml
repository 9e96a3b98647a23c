command: "make bench CASES=\"deployment particles\" ARGS=\"--sizes large\""
commit: "1dbfae2; particles 319fcab"
hardware: "AMD EPYC, 2 cores, AVX2; particles AVX-512"
seeds: "0"
columns: ["Job", "Compared with", "That", "reshift", "Ratio"]
rows:
  - ["The student's int8 file, an image on one core", "The teacher's ONNX file", "384 ms", "26 ms", "14.9"]
  - ["The same", "The teacher's run, in int8", "286 ms", "26 ms", "11.1"]
  - ["The student's float32 file", "The teacher's ONNX file", "384 ms", "43 ms", "8.9"]
  - ["The int8 file, `predict` on one image from the shell", "The teacher's run", "11.3 s", "0.73 s", "15.5"]
  - ["Particle detection and tracking, a frame of 1024 px", "A scikit-image loop", "57 ms", "6.8 ms", "8.4"]
