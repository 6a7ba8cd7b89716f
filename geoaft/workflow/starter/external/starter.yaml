# Edit this file freely until you run `geoaft freeze` on it. After that, use `geoaft amend`.
# `geoaft check` validates it, and `geoaft schema` prints every key.
format: 1
study: starter # names the folder under results/
question: Do squared features make a logistic regression more accurate?

seeds:
  search: [100, 101] # for `geoaft pilot`, on validation data only
  final: [0, 1, 2, 3, 4] # each tries every trial, and keeps the test scores of its best

search:
  trials: 2 # every method's grid has this many points

regimes:
  circle:
    task: external
    # It runs in this folder, with no shell. {lr} is an option of the method.
    command: [python, train.py, --method, "{method}", --lr, "{lr}", --seed, "{seed}",
              --splits, "{splits}", --out, "{output}"]
    files: [train.py] # hashed into the lock; list your data too
    metrics: {accuracy: higher, loss: lower} # columns of its output; the first is the main one
    resources: {minutes: 5, mem_mb: 1000} # for one run; also `threads` and `gpus`

methods:
  quadratic: {kind: external, grid: {lr: [0.01, 0.1]}}
  linear: {kind: external, grid: {lr: [0.01, 0.1]}}

# A gate is a claim that the results can pass or fail.
gates:
  more-accurate:
    kind: superiority # or non_inferiority, or equivalence
    regime: circle
    method: quadratic
    comparators: [linear]
    margin: 0.02 # in the main metric's own units, so two points of accuracy
