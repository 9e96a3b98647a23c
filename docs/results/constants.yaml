command: "make robustness DATA=..."
commit: "20057c1 or a515f80"
hardware: "AMD EPYC, 2 cores; bf16"
seeds: "0"
columns: ["Part or constant", "Halved or removed", "Doubled"]
rows:
  - ["Without `class-names`", "-1.6", ""]
  - ["Without `prototypes`", "-3.9", ""]
  - ["Without `graph`", "-1.1", ""]
  - ["Without `label-shift`", "-4.7", ""]
  - ["`ridge_penalty`", "-0.4", "-0.6"]
  - ["`source_weight`", "-0.3", "-0.6"]
  - ["`name_weight`", "-0.6", "-0.2"]
  - ["`prototype_weight`", "-0.1", "-0.6"]
  - ["`prototype_prior_count`", "-0.2", "-0.3"]
  - ["`graph_weight`", "-0.3", "-0.2"]
