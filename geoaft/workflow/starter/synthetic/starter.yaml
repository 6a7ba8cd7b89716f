# Edit this file freely until you run `geoaft freeze` on it. After that, use `geoaft amend`.
# `geoaft check` validates it, and `geoaft schema` prints every key.
format: 1
study: starter # names the folder under results/
question: When scores hold an L1 distance, does a learned Lp geometry recover more of it than LoRA?

seeds:
  search: [100, 101] # for `geoaft pilot`, on validation data only
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] # each tries every trial, and tests only its best

search:
  trials: 3 # every method's grid has this many points

# A regime is a task with its options. This one generates its data, so nothing is downloaded.
regimes:
  l1:
    task: synthetic
    teacher: {family: l1, dim: 2}
    head_dim: 8
    steps: 300

# The names are yours. `base`, the unadapted model, always runs too.
methods:
  geometry: {kind: geoaft, family: lp, dim: 2, grid: {lr: [0.01, 0.03, 0.1]}}
  lora: {kind: lora, rank: 1, grid: {lr: [0.003, 0.03, 0.3]}}

# The report's map calls a difference within the margin a tie.
map: {method: geometry, comparators: [lora], margin: 0.02}

# A gate is a claim that the results can pass or fail.
gates:
  beats-lora:
    kind: superiority # or non_inferiority, or equivalence
    regime: l1
    method: geometry
    comparators: [lora]
    margin: 0.05 # in the task's main metric: here, the share of the gap to the teacher recovered
    max_parameter_ratio: 1.15 # the gate is invalid if the method has more parameters than this
