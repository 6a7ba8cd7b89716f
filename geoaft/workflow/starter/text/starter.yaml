# Edit this file freely until you run `geoaft freeze` on it. After that, use `geoaft amend`.
# `geoaft check` validates it, and `geoaft schema` prints every key.
format: 1
study: starter # names the folder under results/
question: On support tickets, is a learned Lp geometry about as accurate as LoRA?

seeds:
  search: [100, 101] # for `geoaft pilot`, on validation data only
  final: [0, 1, 2, 3, 4] # each tries every trial, and tests only its best

search:
  trials: 2 # every method's grid has this many points

regimes:
  tickets:
    task: classification
    # Made-up tickets, to replace with your table: CSV, TSV, JSON Lines or Parquet.
    data: {path: tickets.csv, text: message, label: topic}
    model: google/bert_uncased_L-2_H-128_A-2 # 18 MB, downloaded once
    training: {epochs: 4}

# The names are yours. `base`, which trains only the head, always runs too.
methods:
  geometry: {kind: geoaft, family: lp, dim: 8, grid: {lr: [0.01, 0.03]}}
  lora: {kind: peft, peft_type: LORA, r: 1, target_modules: all-linear, grid: {lr: [0.003, 0.01]}}

# A gate is a claim that the results can pass or fail.
gates:
  as-good-as-lora:
    kind: non_inferiority # or superiority, or equivalence
    regime: tickets
    method: geometry
    comparators: [lora]
    margin: 0.1 # ten points of accuracy, as this table is tiny
