# Accuracy in percent as printed by Hong et al., by data set, shots, variant and task.
# All are with ResNet-34 at 224 px and at full length. None is a result of ours.
office-home:
  1:
    s+t: {A-C: 50.9, A-P: 69.8, A-R: 73.8, C-A: 56.3, C-P: 68.1, C-R: 70.0, P-A: 57.2, P-C: 48.3, P-R: 74.4, R-A: 66.2, R-C: 52.1, R-P: 78.6}
    ent: {A-C: 52.9, A-P: 75.0, A-R: 76.7, C-A: 63.2, C-P: 73.6, C-R: 73.2, P-A: 63.0, P-C: 51.9, P-R: 79.9, R-A: 70.4, R-C: 53.6, R-P: 81.9}
    mme: {A-C: 59.6, A-P: 75.5, A-R: 77.8, C-A: 65.7, C-P: 74.5, C-R: 74.8, P-A: 64.7, P-C: 57.4, P-R: 79.2, R-A: 71.2, R-C: 61.9, R-P: 82.8}
    cdac: {A-C: 61.2, A-P: 75.9, A-R: 78.5, C-A: 64.5, C-P: 75.1, C-R: 75.3, P-A: 64.6, P-C: 59.3, P-R: 80.0, R-A: 72.9, R-C: 64.1, R-P: 83.8}
    cdac-sla: {A-C: 63.0, A-P: 78.0, A-R: 79.2, C-A: 66.9, C-P: 77.6, C-R: 77.0, P-A: 67.3, P-C: 61.8, P-R: 80.5, R-A: 72.7, R-C: 66.1, R-P: 84.6}
    dann: {A-C: 52.3, A-P: 67.9, A-R: 73.9, C-A: 54.1, C-P: 66.8, C-R: 69.2, P-A: 55.7, P-C: 51.9, P-R: 68.4, R-A: 64.5, R-C: 53.1, R-P: 74.8}
    ape: {A-C: 53.9, A-P: 76.1, A-R: 75.2, C-A: 63.6, C-P: 69.8, C-R: 72.3, P-A: 63.6, P-C: 58.3, P-R: 78.6, R-A: 72.5, R-C: 60.7, R-P: 81.6}
    decota: {A-C: 42.1, A-P: 68.5, A-R: 72.6, C-A: 60.6, C-P: 70.4, C-R: 70.7, P-A: 60.6, P-C: 48.8, P-R: 76.9, R-A: 71.3, R-C: 56.0, R-P: 79.4}
    uodav2: {A-C: 44.9, A-P: 71.0, A-R: 73.2, C-A: 58.7, C-P: 72.8, C-R: 70.6, P-A: 60.5, P-C: 49.7, P-R: 75.9, R-A: 66.9, R-C: 51.6, R-P: 80.9}
    s3d: {A-C: 59.3, A-P: 75.3, A-R: 77.4, C-A: 64.6, C-P: 76.1, C-R: 73.6, P-A: 64.7, P-C: 56.8, P-R: 79.0, R-A: 71.0, R-C: 63.2, R-P: 82.3}
    paper: &office-home-1 {A-C: 63.4, A-P: 79.4, A-R: 80.1, C-A: 67.7, C-P: 79.2, C-R: 77.3, P-A: 67.5, P-C: 63.5, P-R: 81.6, R-A: 73.2, R-C: 66.6, R-P: 84.5}
    released: *office-home-1
  3:
    s+t: {A-C: 54.0, A-P: 73.1, A-R: 74.2, C-A: 57.6, C-P: 72.3, C-R: 68.3, P-A: 63.5, P-C: 53.8, P-R: 73.1, R-A: 67.8, R-C: 55.7, R-P: 80.8}
    ent: {A-C: 61.3, A-P: 79.5, A-R: 79.1, C-A: 64.7, C-P: 79.1, C-R: 76.4, P-A: 63.9, P-C: 60.5, P-R: 79.9, R-A: 70.2, R-C: 62.6, R-P: 85.7}
    mme: {A-C: 63.6, A-P: 79.0, A-R: 79.7, C-A: 67.2, C-P: 79.3, C-R: 76.6, P-A: 65.5, P-C: 64.6, P-R: 80.1, R-A: 71.3, R-C: 64.6, R-P: 85.5}
    cdac: {A-C: 65.9, A-P: 80.3, A-R: 80.6, C-A: 67.4, C-P: 81.4, C-R: 80.2, P-A: 67.5, P-C: 67.0, P-R: 81.9, R-A: 72.2, R-C: 67.8, R-P: 85.6}
    cdac-sla: {A-C: 67.3, A-P: 82.6, A-R: 81.4, C-A: 69.2, C-P: 82.1, C-R: 80.1, P-A: 70.1, P-C: 69.3, P-R: 82.5, R-A: 73.9, R-C: 70.1, R-P: 87.1}
    dann: {A-C: 54.7, A-P: 68.3, A-R: 73.8, C-A: 55.1, C-P: 67.5, C-R: 67.1, P-A: 56.6, P-C: 51.8, P-R: 69.2, R-A: 65.2, R-C: 57.3, R-P: 75.5}
    ape: {A-C: 63.9, A-P: 81.1, A-R: 80.2, C-A: 66.6, C-P: 79.9, C-R: 76.8, P-A: 66.1, P-C: 65.2, P-R: 82.0, R-A: 73.4, R-C: 66.4, R-P: 86.2}
    decota: {A-C: 64.0, A-P: 81.8, A-R: 80.5, C-A: 68.0, C-P: 83.2, C-R: 79.0, P-A: 69.9, P-C: 68.0, P-R: 82.1, R-A: 74.0, R-C: 70.4, R-P: 87.7}
    uodav2: {A-C: 55.7, A-P: 78.6, A-R: 75.3, C-A: 63.3, C-P: 78.9, C-R: 74.0, P-A: 61.8, P-C: 56.8, P-R: 78.3, R-A: 68.0, R-C: 59.3, R-P: 83.6}
    paper: &office-home-3 {A-C: 68.8, A-P: 82.2, A-R: 81.9, C-A: 69.6, C-P: 82.7, C-R: 80.5, P-A: 70.0, P-C: 69.5, P-R: 83.1, R-A: 74.0, R-C: 70.2, R-P: 87.9}
    released: *office-home-3
    table3-a: {A-C: 54.0, C-P: 72.3, P-R: 72.9}
    table3-b: {A-C: 66.5, C-P: 81.4, P-R: 82.2}
    table3-c: {A-C: 66.2, C-P: 81.9, P-R: 82.4}
    table3-d: {A-C: 68.5, C-P: 82.3, P-R: 82.7}
    table3-e: {A-C: 68.8, C-P: 82.7, P-R: 83.1}
    table4-a: {A-C: 67.3}
    table4-b: {A-C: 68.3}
    table4-c: {A-C: 67.6}
    table4-d: {A-C: 65.0}
    table4-e: {A-C: 67.2}
    published: {A-C: 68.8}
    threshold=0.91: {A-C: 66.3}
    threshold=0.93: {A-C: 68.1}
    threshold=0.97: {A-C: 66.5}
    affinity_weight=0.5: {A-C: 68.2}
    affinity_weight=0.75: {A-C: 68.6}
    affinity_weight=1.5: {A-C: 68.6}
domainnet:
  1:
    s+t: {R-C: 55.6, R-P: 60.6, P-C: 56.8, C-S: 50.8, S-P: 56.0, R-S: 46.3, P-R: 71.8}
    ent: {R-C: 65.2, R-P: 65.9, P-C: 65.4, C-S: 54.6, S-P: 59.7, R-S: 52.1, P-R: 75.0}
    mme: {R-C: 70.0, R-P: 67.7, P-C: 69.0, C-S: 56.3, S-P: 64.8, R-S: 61.0, P-R: 76.1}
    cdac: {R-C: 77.4, R-P: 74.2, P-C: 75.5, C-S: 67.6, S-P: 71.0, R-S: 69.2, P-R: 80.4}
    cdac-sla: {R-C: 79.8, R-P: 75.6, P-C: 77.4, C-S: 68.1, S-P: 71.7, R-S: 71.7, P-R: 80.4}
    dann: {R-C: 58.2, R-P: 61.4, P-C: 56.3, C-S: 52.8, S-P: 57.4, R-S: 52.2, P-R: 70.3}
    ape: {R-C: 70.4, R-P: 70.8, P-C: 72.9, C-S: 56.7, S-P: 64.5, R-S: 63.0, P-R: 76.6}
    decota: {R-C: 79.1, R-P: 74.9, P-C: 76.9, C-S: 65.1, S-P: 72.0, R-S: 69.7, P-R: 79.6}
    uodav2: {R-C: 77.0, R-P: 66.8, P-C: 61.6, C-S: 55.3, S-P: 63.4, R-S: 52.8, P-R: 73.6}
    s3d: {R-C: 73.3, R-P: 68.9, P-C: 73.4, C-S: 60.8, S-P: 68.2, R-S: 65.1, P-R: 79.5}
    apca: {R-C: 77.4, R-P: 74.2, P-C: 77.1, C-S: 70.2, S-P: 73.3, R-S: 70.1, P-R: 80.2}
    paper: &domainnet-1 {R-C: 79.5, R-P: 76.2, P-C: 77.9, C-S: 69.4, S-P: 72.7, R-S: 72.2, P-R: 81.8}
    released: *domainnet-1
  3:
    s+t: {R-C: 60.0, R-P: 62.2, P-C: 59.4, C-S: 55.0, S-P: 59.5, R-S: 50.1, P-R: 73.9}
    ent: {R-C: 71.0, R-P: 69.2, P-C: 71.1, C-S: 60.0, S-P: 62.1, R-S: 61.1, P-R: 78.6}
    mme: {R-C: 72.2, R-P: 69.7, P-C: 71.7, C-S: 61.8, S-P: 66.8, R-S: 61.9, P-R: 78.5}
    cdac: {R-C: 79.6, R-P: 75.1, P-C: 79.3, C-S: 69.9, S-P: 73.4, R-S: 72.5, P-R: 81.9}
    cdac-sla: {R-C: 81.6, R-P: 76.0, P-C: 80.3, C-S: 71.3, S-P: 73.5, R-S: 73.5, P-R: 82.5}
    dann: {R-C: 59.8, R-P: 62.8, P-C: 59.6, C-S: 55.4, S-P: 59.9, R-S: 54.9, P-R: 72.2}
    ape: {R-C: 76.6, R-P: 72.1, P-C: 76.7, C-S: 63.1, S-P: 66.1, R-S: 67.8, P-R: 79.4}
    decota: {R-C: 80.4, R-P: 75.2, P-C: 78.7, C-S: 68.6, S-P: 72.7, R-S: 71.9, P-R: 81.5}
    uodav2: {R-C: 79.4, R-P: 68.2, P-C: 67.2, C-S: 61.1, S-P: 65.5, R-S: 59.4, P-R: 76.6}
    s3d: {R-C: 75.9, R-P: 72.1, P-C: 75.1, C-S: 64.4, S-P: 70.0, R-S: 66.7, P-R: 80.3}
    apca: {R-C: 79.4, R-P: 76.8, P-C: 79.9, C-S: 71.7, S-P: 73.4, R-S: 71.9, P-R: 81.8}
    paper: &domainnet-3 {R-C: 80.6, R-P: 76.7, P-C: 80.6, C-S: 72.1, S-P: 74.5, R-S: 73.7, P-R: 83.6}
    released: *domainnet-3
