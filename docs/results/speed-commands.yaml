command: "time reshift ..."
commit: "3f76cc2; the int8 file 1dbfae2; the demo 20057c1; particles 319fcab; radar and one image f39a600"
hardware: "AMD EPYC, 2 cores, AVX2; the demo, radar, one image and particles with AVX-512 and bf16"
seeds: "0"
columns: ["Command", "Input", "Seconds"]
rows:
  - ["`adapt`, with fine-tuning and a cold cache", "The demo, 2,200 images", "224"]
  - ["`adapt --fine-tune false`, from a cold cache", "Radar, 1,345 images", "82"]
  - ["The same again, with 30 labels", "", "11"]
  - ["The same again, with fine-tuning", "", "146"]
  - ["`predict`, one image", "A run of the default", "4.9"]
  - ["`export --precision int8`", "A student", "25"]
  - ["`predict`, 700 images", "A student's run; its int8 file", "24; 12"]
  - ["`audit`", "Pools of 298 and 17,733", "1.8; 1.8"]
  - ["`label`, until the page loads", "The same", "2.1; 2.6"]
  - ["`report`", "The same", "2.3; 1.3"]
  - ["`particles`, with its report", "50 frames of 512 px", "3.3"]
  - ["`cache`", "", "0.9"]
