# The applied tasks. A pattern is a glob under the directory of downloads, and its first component
# is the data set. Each class has a key for the source and one for the target, which replaces {}.
sar:
  size: 224
  source: {pattern: "SAMPLE/**/qpm/synth/{}/*elevDeg_01[456]*", count: 1000}
  target: {pattern: "SAMPLE/**/qpm/real/{}/*elevDeg_017*", count: 1000}
  classes:
    2S1 self-propelled howitzer: ["2s1", "2s1"]
    BMP-2 infantry fighting vehicle: ["bmp2", "bmp2"]
    BTR-70 armored personnel carrier: ["btr70", "btr70"]
    M1 Abrams tank: ["m1", "m1"]
    M2 Bradley fighting vehicle: ["m2", "m2"]
    M35 cargo truck: ["m35", "m35"]
    M548 tracked cargo carrier: ["m548", "m548"]
    M60 tank: ["m60", "m60"]
    T-72 tank: ["t72", "t72"]
    ZSU-23-4 anti-aircraft gun: ["zsu23", "zsu23"]
blood:
  size: 224
  source: {pattern: "PBC/**/{}/*.jpg", count: 1000, is_balanced: true}
  target: {pattern: "segmentation_WBC/**/Class Labels of Dataset 1.csv", count: 1000, reader: wbc}
  classes:
    eosinophil: ["eosinophil", "4"]
    lymphocyte: ["lymphocyte", "2"]
    monocyte: ["monocyte", "3"]
    neutrophil: ["neutrophil", "1"]
solar:
  size: 224
  source: {pattern: "ELPV/**/labels.csv", count: 1000, reader: elpv}
  target: {pattern: "ELPV/**/labels.csv", count: 1000, reader: elpv}
  classes:
    defective solar cell: ["1.0 mono", "1.0 poly"]
    functional solar cell: ["0.0 mono", "0.0 poly"]
plant:
  size: 224
  source: {pattern: "PlantVillage/**/color/{}/*", count: 999, is_balanced: true}
  target: {pattern: "PlantDoc/**/{}/*", count: 1000}
  classes:
    apple leaf with rust: ["Apple*rust", "Apple rust leaf"]
    apple leaf with scab: ["Apple*scab", "Apple Scab Leaf"]
    bell pepper leaf with bacterial spot: ["Pepper*spot", "Bell_pepper leaf spot"]
    corn leaf with gray leaf spot: ["Corn*Gray_leaf_spot", "Corn Gray leaf spot"]
    corn leaf with northern leaf blight: ["Corn*Blight", "Corn leaf blight"]
    corn leaf with rust: ["Corn*rust*", "Corn rust leaf"]
    grape leaf with black rot: ["Grape*Black_rot", "grape leaf black rot"]
    healthy apple leaf: ["Apple*healthy", "Apple leaf"]
    healthy bell pepper leaf: ["Pepper*healthy", "Bell_pepper leaf"]
    healthy blueberry leaf: ["Blueberry*healthy", "Blueberry leaf"]
    healthy cherry leaf: ["Cherry*healthy", "Cherry leaf"]
    healthy grape leaf: ["Grape*healthy", "grape leaf"]
    healthy peach leaf: ["Peach*healthy", "Peach leaf"]
    healthy raspberry leaf: ["Raspberry*healthy", "Raspberry leaf"]
    healthy soybean leaf: ["Soybean*healthy", "Soyabean leaf"]
    healthy strawberry leaf: ["Strawberry*healthy", "Strawberry leaf"]
    healthy tomato leaf: ["Tomato*healthy", "Tomato leaf"]
    potato leaf with early blight: ["Potato*Early_blight", "Potato leaf early blight"]
    potato leaf with late blight: ["Potato*Late_blight", "Potato leaf late blight"]
    squash leaf with powdery mildew: ["Squash*mildew", "Squash Powdery mildew leaf"]
    tomato leaf with bacterial spot: ["Tomato*Bacterial_spot", "Tomato leaf bacterial spot"]
    tomato leaf with early blight: ["Tomato*Early_blight", "Tomato Early blight leaf"]
    tomato leaf with late blight: ["Tomato*Late_blight", "Tomato leaf late blight"]
    tomato leaf with leaf mold: ["Tomato*Mold", "Tomato mold leaf"]
    tomato leaf with mosaic virus: ["Tomato*mosaic_virus", "Tomato leaf mosaic virus"]
    tomato leaf with septoria leaf spot: ["Tomato*Septoria*", "Tomato Septoria leaf spot"]
    tomato leaf with yellow leaf curl virus: ["Tomato*Curl_Virus", "Tomato leaf yellow virus"]
aerial:
  size: 224
  source: {pattern: "RSSCN7/**/{}/*.jpg", count: 700, part: [0, 100]}
  target: {pattern: "RSSCN7/**/{}/*.jpg", count: 700, part: [300, 400]}
  classes:
    farmland: ["bField", "bField"]
    forest: ["eForest", "eForest"]
    grassland: ["aGrass", "aGrass"]
    industrial area: ["cIndustry", "cIndustry"]
    parking lot: ["gParking", "gParking"]
    residential area: ["fResident", "fResident"]
    river or lake: ["dRiverLake", "dRiverLake"]
steel:
  size: 176
  source: {pattern: "NEU-DET/**/{}_*.jpg", count: 900}
  target: {pattern: "X-SDD/**/{}/*", count: 1000}
  classes:
    steel with inclusion: ["inclusion", "slag inclusion"]
    steel with rolled-in oxide scale: ["rolled-in_scale", "oxide scale of temperature system"]
    steel with scratches: ["scratches", "surface scratch"]
signs:
  size: 176
  source: {pattern: "GTSRB/**/Final_Training/Images/{}/*.ppm", count: 1000, is_balanced: true}
  target: {pattern: "BelgiumTSC/**/Testing/{}/*.ppm", count: 1000}
  classes:
    bicycle crossing sign: ["00029", "00008"]
    bumpy road sign: ["00022", "00000"]
    children crossing sign: ["00028", "00007"]
    double curve sign: ["00021", "00005"]
    general danger sign: ["00018", "00013"]
    left curve sign: ["00019", "00003"]
    no entry sign: ["00017", "00022"]
    no overtaking sign: ["00009", "00031"]
    no trucks sign: ["00016", "00025"]
    no vehicles sign: ["00015", "00028"]
    priority at next intersection sign: ["00011", "00017"]
    priority road sign: ["00012", "00061"]
    right curve sign: ["00020", "00004"]
    road narrows on the right sign: ["00024", "00016"]
    road work sign: ["00025", "00010"]
    roundabout sign: ["00040", "00037"]
    slippery road sign: ["00023", "00002"]
    stop sign: ["00014", "00021"]
    straight ahead only sign: ["00035", "00034"]
    yield sign: ["00013", "00019"]
produce:
  size: 176
  source: {pattern: "Fruits-360/**/Training/{}/*.jpg", count: 700, is_balanced: true}
  target: {pattern: "GroceryStoreDataset/**/train/*/{}/**/*.jpg", count: 700}
  classes:
    apple: ["Apple*", "Apple"]
    avocado: ["Avocado*", "Avocado"]
    banana: ["Banana*", "Banana"]
    beetroot: ["Beetroot*", "Red-Beet"]
    bell pepper: ["Pepper *", "Pepper"]
    eggplant: ["Eggplant*", "Aubergine"]
    ginger: ["Ginger*", "Ginger"]
    grapefruit: ["Grapefruit*", "Red-Grapefruit"]
    kiwi: ["Kiwi*", "Kiwi"]
    lemon: ["Lemon*", "Lemon"]
    lime: ["Lime*", "Lime"]
    mango: ["Mango", "Mango"]
    nectarine: ["Nectarine*", "Nectarine"]
    onion: ["Onion*", "Onion"]
    orange: ["Orange*", "Orange"]
    papaya: ["Papaya*", "Papaya"]
    passion fruit: ["Passion Fruit*", "Passion-Fruit"]
    peach: ["Peach*", "Peach"]
    pear: ["Pear*", "Pear"]
    pineapple: ["Pineapple*", "Pineapple"]
    plum: ["Plum*", "Plum"]
    pomegranate: ["Pomegranate*", "Pomegranate"]
    potato: ["Potato*", "Potato"]
    tomato: ["Tomato*", "Tomato"]
    watermelon: ["Watermelon*", "Melon/Watermelon"]
characters:
  size: 176
  source: {pattern: "Chars74K/**/Fnt/Sample{}/*.png", count: 714, is_balanced: true, size: 28}
  target: {pattern: "Chars74K/**/GoodImg/Bmp/Sample{}/*.png", count: 700}
  classes:
    digit 0: ["001", "001"]
    digit 1: ["002", "002"]
    digit 2: ["003", "003"]
    digit 3: ["004", "004"]
    digit 4: ["005", "005"]
    digit 5: ["006", "006"]
    digit 6: ["007", "007"]
    digit 7: ["008", "008"]
    digit 8: ["009", "009"]
    digit 9: ["010", "010"]
    letter A: ["011", "011"]
    letter B: ["012", "012"]
    letter C: ["013", "013"]
    letter D: ["014", "014"]
    letter E: ["015", "015"]
    letter F: ["016", "016"]
    letter G: ["017", "017"]
    letter H: ["018", "018"]
    letter J: ["020", "020"]
    letter K: ["021", "021"]
    letter L: ["022", "022"]
    letter M: ["023", "023"]
    letter N: ["024", "024"]
    letter P: ["026", "026"]
    letter Q: ["027", "027"]
    letter R: ["028", "028"]
    letter S: ["029", "029"]
    letter T: ["030", "030"]
    letter U: ["031", "031"]
    letter V: ["032", "032"]
    letter W: ["033", "033"]
    letter X: ["034", "034"]
    letter Y: ["035", "035"]
    letter Z: ["036", "036"]
pcb:
  size: 176
  source: {pattern: "DeepPCB/**/*_not/*.txt", count: 700, is_balanced: true, reader: deeppcb}
  target: {pattern: "PCB-DATASET/**/Annotations/*/*.xml", count: 700, reader: voc}
  classes:
    mouse bite: ["3", "mouse_bite"]
    open circuit: ["1", "open_circuit"]
    short circuit: ["2", "short"]
    spur: ["4", "spur"]
    spurious copper: ["5", "spurious_copper"]
