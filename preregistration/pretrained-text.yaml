# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: pretrained-text
run: on_request
question: >-
  Inside the attention of a pretrained text encoder, does a learned geometry improve on continued
  training, on Q/K-LoRA at the same budget, and on that LoRA when both train together?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 3

regimes:
  mrpc:
    task: classification
    data: mrpc
    model: &minilm sentence-transformers/all-MiniLM-L6-v2
    layers: 2
    latent_dim: 64
    steps: 230
    batch_size: 16
    head_lr: 0.01
    methods: [geoaft, geoaft_lora, lora, lora_summed, full_qk, projected_dot]
  clinc150:
    task: classification
    data: clinc150
    two_level: true
    splits: {max_train: 4500, max_validation: 1500}
    model: *minilm
    layers: 2
    latent_dim: 16 # on all 384 dimensions, the head alone leaves adaptation little to gain
    steps: 120

# A geometry of width 8 has the parameters of a LoRA of rank 4, and the two together those of rank 8.
methods:
  base: {kind: base, grid: {lr: [0.001, 0.003, 0.01]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.005, 0.015, 0.045]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 4, grid: &lora-rates {lr: [0.003, 0.01, 0.03]}}
  lora: {kind: lora, rank: 4, grid: *lora-rates}
  lora_summed: {kind: lora, rank: 8, grid: *lora-rates}
  full_qk: {kind: full_qk, grid: {lr: [0.0003, 0.001, 0.003]}}
  projected_dot: {kind: projected_dot, dim: 8, grid: *term-rates}
  fixed_geometry: {kind: fixed_geometry, family: l2, grid: *term-rates}
  containment: {kind: containment, rank: 8, grid: *term-rates}
  pair_mlp: {kind: pair_mlp, dim: 8, width: 4, tied: false, grid: *term-rates}

map:
  method: geoaft
  comparators: [base, lora, full_qk, projected_dot, fixed_geometry, containment, pair_mlp]
  margin: 0.01

# Log loss is the more sensitive measure, so it carries the claims of superiority.
gates:
  mrpc-adapts:
    {kind: superiority, regime: mrpc, metric: log_loss, method: lora, comparators: [base], margin: 0}
  mrpc-helps:
    {kind: superiority, regime: mrpc, metric: log_loss, method: geoaft, comparators: [base], margin: 0}
  mrpc-beats-controls:
    {kind: superiority, regime: mrpc, metric: log_loss, method: geoaft, comparators: [lora, projected_dot], margin: 0, max_parameter_ratio: 1.01}
  mrpc-adds-to-lora:
    {kind: superiority, regime: mrpc, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  mrpc-keeps-up:
    {kind: non_inferiority, regime: mrpc, method: geoaft, comparators: [lora], margin: 0.01, max_parameter_ratio: 1.01}
  clinc150-adapts:
    {kind: superiority, regime: clinc150, metric: log_loss, method: lora, comparators: [base], margin: 0}
  clinc150-helps:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft, comparators: [base], margin: 0}
  clinc150-beats-controls:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft, comparators: [lora, projected_dot], margin: 0, max_parameter_ratio: 1.01}
  clinc150-adds-to-lora:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  clinc150-keeps-up:
    {kind: non_inferiority, regime: clinc150, method: geoaft, comparators: [lora], margin: 0.01, max_parameter_ratio: 1.01}
  clinc150-beats-other-scorers:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft, comparators: [fixed_geometry, containment, pair_mlp], margin: 0}
