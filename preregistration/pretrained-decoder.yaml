# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: pretrained-decoder
run: on_request
question: >-
  Inside the causal attention of a pretrained language model, does a learned geometry improve on
  continued training, on Q/K-LoRA at the same budget, and on that LoRA when both train together?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 3

regimes:
  wikitext:
    task: language_model
    data: wikitext2
    splits: {max_train: 20}
    model: EleutherAI/pythia-14m
    layers: all
    max_tokens: 64
    scored_tokens: 256
    steps: 100
    batch_size: 4
    training: {centre_keys: true}

# A geometry of width 8 has the parameters of a LoRA of rank 4, and the two together those of rank 8.
methods:
  base: {kind: base, grid: {lr: [0.001, 0.003, 0.01]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.01, 0.03, 0.09]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 4, grid: &lora-rates {lr: [0.0013, 0.004, 0.012]}}
  lora: {kind: lora, rank: 4, grid: *lora-rates}
  lora_summed: {kind: lora, rank: 8, grid: *lora-rates}
  full_qk: {kind: full_qk, grid: {lr: [0.0001, 0.0003, 0.001]}}
  projected_dot: {kind: projected_dot, dim: 8, grid: *term-rates}

map:
  method: geoaft
  comparators: [base, lora, full_qk, projected_dot]
  margin: 0.01

gates:
  wikitext-adapts:
    {kind: superiority, regime: wikitext, metric: loss, method: lora, comparators: [base], margin: 0}
  wikitext-helps:
    {kind: superiority, regime: wikitext, metric: loss, method: geoaft, comparators: [base], margin: 0}
  wikitext-beats-controls:
    {kind: superiority, regime: wikitext, metric: loss, method: geoaft, comparators: [lora, projected_dot], margin: 0, max_parameter_ratio: 1.01}
  wikitext-adds-to-lora:
    {kind: superiority, regime: wikitext, metric: loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  wikitext-keeps-up:
    {kind: non_inferiority, regime: wikitext, method: geoaft, comparators: [lora], margin: 0.01, max_parameter_ratio: 1.01}
