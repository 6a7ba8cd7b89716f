# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: precision
run: on_request
question: >-
  As a frozen model's weights are rounded from BF16 to INT8 and INT4, does a learned geometry's
  advantage over Q/K-LoRA at the same budget grow?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 3

regimes:
  encoder:
    task: classification
    data: clinc150
    splits: {max_train: 3000, max_validation: 750, max_test: 1500}
    model: sentence-transformers/all-MiniLM-L6-v2
    latent_dim: 16
    steps: 80
    sweep: &rounding {precision: [bf16, int8, int4]}
  vision:
    task: classification
    data: fashion_mnist
    splits: {max_train: 1500, max_validation: 500, max_test: 1000}
    model: facebook/dinov2-small
    image_size: 56
    pooling: first
    latent_dim: 16
    steps: 80
    batch_size: 16
    sweep: *rounding
  decoder:
    task: language_model
    data: wikitext2
    splits: {max_train: 10}
    model: EleutherAI/pythia-14m
    layers: all
    max_tokens: 64
    scored_tokens: 128
    steps: 60
    batch_size: 3
    training: {centre_keys: true}
    sweep: *rounding

# A geometry of width 8 has the parameters of a LoRA of rank 4, and the two together those of rank 8.
methods:
  base: {kind: base, grid: {lr: [0.0003, 0.001, 0.003]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.01, 0.03, 0.09]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 4, grid: &lora-rates {lr: [0.002, 0.007, 0.025]}}
  lora: {kind: lora, rank: 4, grid: *lora-rates}

map:
  method: geoaft
  comparators: [base, lora]
  margin: 0.01

# Log loss is the more sensitive measure, so it carries the claims.
gates:
  encoder-gains-more-at-int4:
    {kind: regime_contrast, regime: "encoder:precision=int4", reference: "encoder:precision=bf16", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  vision-gains-more-at-int4:
    {kind: regime_contrast, regime: "vision:precision=int4", reference: "vision:precision=bf16", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  decoder-gains-more-at-int4:
    {kind: regime_contrast, regime: "decoder:precision=int4", reference: "decoder:precision=bf16", metric: loss, method: geoaft, comparators: [lora], margin: 0}
