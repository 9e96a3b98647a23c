command: "time reshift ..."
commit: "3f76cc2; the int8 file 1dbfae2"
hardware: "AMD EPYC, 2 cores, AVX2"
seeds: "0"
columns: ["Command", "Input", "Seconds"]
rows:
  - ["`adapt --fine-tune true`, cold cache", "Solar cells, 1,901 images", "646"]
  - ["`adapt` with 30 new labels", "Leaves, 1,999 images", "28"]
  - ["The same, with a cached fine-tuned network", "Radar, 1,345 images", "37"]
  - ["`export --precision int8`", "A student", "25"]
  - ["`predict`, 700 images", "A student's run; its int8 file", "24; 12"]
  - ["`audit`", "Pools of 298 and 17,733", "1.8; 1.8"]
  - ["`label`, until the page loads", "The same", "2.1; 2.6"]
  - ["`report`", "The same", "2.3; 1.3"]
  - ["`particles`", "13 frames", "1.4"]
  - ["`cache`", "", "0.9"]
