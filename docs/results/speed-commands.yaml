command: "time reshift ..."
commit: "3f76cc2; the int8 file 1dbfae2; adapt 20057c1"
hardware: "AMD EPYC, 2 cores, AVX2; adapt with native bf16"
seeds: "0"
columns: ["Command", "Input", "Seconds"]
rows:
  - ["`adapt`, with fine-tuning and a cold cache", "The demo, 2,200 images", "224"]
  - ["`export --precision int8`", "A student", "25"]
  - ["`predict`, 700 images", "A student's run; its int8 file", "24; 12"]
  - ["`audit`", "Pools of 298 and 17,733", "1.8; 1.8"]
  - ["`label`, until the page loads", "The same", "2.1; 2.6"]
  - ["`report`", "The same", "2.3; 1.3"]
  - ["`particles`", "13 frames", "1.4"]
  - ["`cache`", "", "0.9"]
