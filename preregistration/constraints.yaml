# yaml-language-server: $schema=../docs/preregistration.schema.json
#
# What the pilots showed, on validation with seeds 100 and 101:
# - The task is SICK's relatedness, where the best adapter gained 9 to 26 points over `base` in each
#   regime tried. With narrow heads, adapters gained little on SICK's entailment, or on STS-B.
# - GeoAFT keeps the form that won in `text-suite`. Tied projections and squared L2 were no better
#   here. All-linear LoRA was tried in as many forms, and keeps the plain one.
# - Each grid is centred on the best rates at the centre and at `qk_dim: 16`.
# - Two aims are missed, for lack of time. Curves still rise by 2 to 3 points in the last third of
#   training, and by more at `qk_dim: 16`. There, two seeds differed by up to 13 points, so five may
#   not decide its row. It stays, since only there did GeoAFT lead by more than a point.
# No earlier study scored these labels. `text-suite` scored the same test pairs for entailment.
format: 1
study: constraints
run: on_request
question: >-
  Does a learned geometry gain on LoRA of the same size when there are fewer training examples,
  parameters or tokens, when weights are rounded, or when attention's heads are narrow?

seeds: {search: [100, 101], final: [0, 1, 2, 3, 4]}
search: {trials: 5, selection: per_seed}

regimes:
  sick:
    task: regression
    data: sick_relatedness
    splits: {max_test: 2500}
    model: google/bert_uncased_L-2_H-128_A-2
    layers: all
    head_start: zero
    head_lr: 0.01
    steps: 280 # two passes over the whole training set
    training: {dropout: false, keep: last, evaluations: 3}
    one_at_a_time: true
    only_first: [full]
    sweep:
      splits.max_train: [null, 1000]
      budget: [1, 4] # LoRA's rank is 1 at the centre, so here the centre is the constrained end
      max_tokens: [128, 16]
      precision: [fp32, int8, int4]
      qk_dim: [null, 32, 16] # of 64

# At the centre, beside the head, geoaft has 4,616 parameters, projected_dot 4,612, lora_all 4,608 and lora_qk 5,120.
methods:
  base: {kind: base, grid: {lr: [0.00003, 0.0003, 0.003, 0.03, 0.3]}}
  geoaft: {kind: geoaft, family: lp, dim: 9, hold_p: 0, grid: {lr: [0.005, 0.01, 0.02, 0.05, 0.1]}}
  lora_all: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 1, lora_alpha: 1, grid: &rates {lr: [0.002, 0.005, 0.01, 0.02, 0.05]}}
  lora_qk: {kind: lora, rank: 5, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 9, grid: *rates}
  full: {kind: full, grid: {lr: [0.0001, 0.0002, 0.0005, 0.001, 0.002]}}

map: {method: geoaft, comparators: &same-size [lora_all, lora_qk, projected_dot], margin: 0.01}

gates:
  fewer-examples: &grows
    {kind: regime_contrast, regime: "sick:splits.max_train=1000", reference: "sick:centre", method: geoaft, comparators: [lora_all], margin: 0.01}
  fewer-parameters: {<<: *grows, regime: "sick:centre", reference: "sick:budget=4.0"}
  fewer-tokens: {<<: *grows, regime: "sick:max_tokens=16"}
  int8: {<<: *grows, regime: "sick:precision=int8"}
  int4: {<<: *grows, regime: "sick:precision=int4"}
  narrow-heads: {<<: *grows, regime: &narrow "sick:qk_dim=16"}
  narrow-heads-over-dot: {<<: *grows, regime: *narrow, comparators: [projected_dot]}
  narrow-heads-beats-same-size:
    {kind: superiority, regime: *narrow, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.01}
