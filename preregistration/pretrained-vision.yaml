# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: pretrained-vision
run: on_request
question: >-
  Inside the attention of a pretrained vision Transformer, does a learned geometry improve on
  continued training, on Q/K-LoRA at the same budget, and on that LoRA when both train together?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 3

regimes:
  fashion: &images
    task: classification
    data: fashion_mnist
    splits: {max_train: 2500, max_validation: 1000, max_test: 2000}
    model: facebook/dinov2-small
    image_size: 56
    pooling: first
    layers: 2
    latent_dim: 16
    steps: 100
  digits: {<<: *images, data: digit_images, splits: {}}

# A geometry of width 8 has the parameters of a LoRA of rank 4, and the two together those of rank 8.
methods:
  base: {kind: base, grid: {lr: [0.0003, 0.001, 0.003]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.015, 0.045, 0.135]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 4, grid: &lora-rates {lr: [0.003, 0.01, 0.03]}}
  lora: {kind: lora, rank: 4, grid: *lora-rates}
  lora_summed: {kind: lora, rank: 8, grid: *lora-rates}
  full_qk: {kind: full_qk, grid: {lr: [0.0003, 0.001, 0.003]}}
  projected_dot: {kind: projected_dot, dim: 8, grid: *term-rates}

map:
  method: geoaft
  comparators: [base, lora, full_qk, projected_dot]
  margin: 0.01

# Log loss is the more sensitive measure, so it carries the claims of superiority.
gates:
  fashion-adapts:
    {kind: superiority, regime: fashion, metric: log_loss, method: lora, comparators: [base], margin: 0}
  fashion-helps:
    {kind: superiority, regime: fashion, metric: log_loss, method: geoaft, comparators: [base], margin: 0}
  fashion-beats-controls:
    {kind: superiority, regime: fashion, metric: log_loss, method: geoaft, comparators: [lora, projected_dot], margin: 0, max_parameter_ratio: 1.01}
  fashion-adds-to-lora:
    {kind: superiority, regime: fashion, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  fashion-keeps-up:
    {kind: non_inferiority, regime: fashion, method: geoaft, comparators: [lora], margin: 0.01, max_parameter_ratio: 1.01}
  digits-adapts:
    {kind: superiority, regime: digits, metric: log_loss, method: lora, comparators: [base], margin: 0}
  digits-helps:
    {kind: superiority, regime: digits, metric: log_loss, method: geoaft, comparators: [base], margin: 0}
  digits-beats-controls:
    {kind: superiority, regime: digits, metric: log_loss, method: geoaft, comparators: [lora, projected_dot], margin: 0, max_parameter_ratio: 1.01}
  digits-adds-to-lora:
    {kind: superiority, regime: digits, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  digits-keeps-up:
    {kind: non_inferiority, regime: digits, method: geoaft, comparators: [lora], margin: 0.01, max_parameter_ratio: 1.01}
