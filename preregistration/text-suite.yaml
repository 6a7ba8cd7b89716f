# yaml-language-server: $schema=../docs/preregistration.schema.json
#
# What the pilots showed, in 141 fits on validation with seeds 100 and 101:
# - MRPC is dropped. No method, full fine-tuning included, gained 2 points over `base`.
# - The best method gained 9 points on SICK, 13 on STS-B, 20 on TREC and 6 on SST-2, where
#   adapters gained about 2. The margins are 1 point for pairs and 2 for the smaller test sets.
# - A head that starts at zero gained up to 5 points over one that starts as a linear probe.
#   Dropout did not help.
# - GeoAFT was tried in 10 forms: five families, tied projections, p from 1, 1.5 and 4, and p held,
#   free or at 5 times the rate. Untied Lp with a free p had the least mean log loss. All-linear LoRA
#   was tried in 3 forms and keeps the plain one, so the search favours GeoAFT.
# - Each grid is centred on the best rate on SICK and TREC. The last third of training gained
#   at most 2 points. More epochs would not fit in 2.5 hours.
# No earlier study scored the test sets of SICK, SST-2 or TREC. `reference` scored that of STS-B,
# for `base` and full fine-tuning.
format: 1
study: text-suite
run: on_request
question: >-
  With every layer of a small BERT adapted on whole training sets, does a learned geometry in attention
  beat LoRA of the same size, and does it add anything to LoRA?

seeds: {search: [100, 101], final: [0, 1, 2, 3, 4]}
search: {trials: 5, selection: per_seed}

regimes:
  sick: &text
    task: classification
    data: sick
    model: google/bert_uncased_L-2_H-128_A-2
    layers: all
    head_start: zero
    head_lr: 0.01
    training: &recipe {epochs: 3, dropout: false, keep: last, evaluations: 3}
  stsb: {<<: *text, task: regression, data: stsb, training: {<<: *recipe, epochs: 2}}
  sst2: {<<: *text, data: sst2, margin: 0.02, training: {<<: *recipe, epochs: 2}}
  trec: {<<: *text, data: trec, margin: 0.02}

# Beside the head, geoaft has 4,616 parameters, projected_dot 4,612, lora_all 4,608 and lora_qk 5,120.
methods:
  base: {kind: base, grid: {lr: [0.00003, 0.0003, 0.003, 0.03, 0.3]}}
  geoaft: {kind: geoaft, family: lp, dim: 9, hold_p: 0, grid: &rates {lr: [0.001, 0.003, 0.01, 0.03, 0.1]}}
  geoaft_with_lora: {kind: geoaft_all_linear, family: lp, dim: 9, hold_p: 0, lora_rank: 1, grid: *rates}
  lora_qk: {kind: lora, rank: 5, grid: *rates}
  lora_all: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 1, lora_alpha: 1, grid: *rates}
  lora_all_r2: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 2, lora_alpha: 2, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 9, grid: *rates}
  key_norm: {kind: key_norm, grid: *rates}
  full: {kind: full, grid: {lr: [0.00003, 0.0001, 0.0003, 0.001, 0.003]}}

map: {method: geoaft, comparators: &same-size [lora_all, lora_qk, projected_dot], margin: 0.01}

gates:
  pairs-helps: &helps
    {kind: superiority, regime: &pairs [sick, stsb], method: geoaft, comparators: [base], margin: 0.02}
  pairs-beats-same-size: &beats
    {kind: superiority, regime: *pairs, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.01}
  pairs-as-good-as-lora: &as-good
    {kind: non_inferiority, regime: *pairs, method: geoaft, comparators: [lora_all], margin: 0.01}
  pairs-same-as-dot: &same
    {kind: equivalence, regime: *pairs, method: geoaft, comparators: [projected_dot], margin: 0.02}
  pairs-adds-to-lora: &adds
    {kind: superiority, regime: *pairs, method: geoaft_with_lora, comparators: [lora_all_r2], margin: 0.01, max_parameter_ratio: 1.01}
  sentences-helps: {<<: *helps, regime: &sentences [sst2, trec]}
  sentences-beats-same-size: {<<: *beats, regime: *sentences}
  sentences-as-good-as-lora: {<<: *as-good, regime: *sentences}
  sentences-same-as-dot: {<<: *same, regime: *sentences}
  sentences-adds-to-lora: {<<: *adds, regime: *sentences}
