# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: scale
run: on_request
question: >-
  Does a learned geometry's advantage over Q/K-LoRA at the same budget grow with a smaller model,
  fewer tokens, fewer latent dimensions, fewer parameters or fewer training examples?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 3

# One axis at a time, around a centre: MiniLM-L6, 16 tokens, 16 dimensions, a budget of 1 and 1,500
# examples. The three models differ in their pretraining too, not only in size.
regimes:
  size:
    <<: &shared {task: classification, data: clinc150, steps: 60}
    max_tokens: 16
    latent_dim: 16
    splits: &centre {max_train: 1500, max_validation: 600, max_test: 1500}
    sweep:
      model: [sentence-transformers/all-MiniLM-L12-v2, &model sentence-transformers/all-MiniLM-L6-v2, google/bert_uncased_L-2_H-128_A-2]
  tokens: {<<: *shared, model: *model, latent_dim: 16, splits: *centre, sweep: {max_tokens: [32, 16, 8]}}
  dimensions: {<<: *shared, model: *model, max_tokens: 16, splits: *centre, sweep: {latent_dim: [64, 16, 4]}}
  parameters: {<<: *shared, model: *model, max_tokens: 16, latent_dim: 16, splits: *centre, sweep: {budget: [4, 1, 0.25]}}
  examples:
    <<: *shared
    model: *model
    max_tokens: 16
    latent_dim: 16
    splits: {max_validation: 600, max_test: 1500}
    sweep: {splits.max_train: [4500, 1500, 450]}

# A geometry of width 8 has the parameters of a LoRA of rank 4, and the two together those of rank 8.
methods:
  base: {kind: base, grid: {lr: [0.0003, 0.001, 0.003]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.007, 0.02, 0.06]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 4, grid: &lora-rates {lr: [0.003, 0.01, 0.03]}}
  lora: {kind: lora, rank: 4, grid: *lora-rates}

map:
  method: geoaft
  comparators: [base, lora]
  margin: 0.01

# Log loss is the more sensitive measure, so it carries the claims.
gates:
  gains-more-in-a-smaller-model:
    {kind: regime_contrast, regime: "size:model=google/bert_uncased_L-2_H-128_A-2", reference: "size:model=sentence-transformers/all-MiniLM-L12-v2", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  gains-more-with-fewer-tokens:
    {kind: regime_contrast, regime: "tokens:max_tokens=8", reference: "tokens:max_tokens=32", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  gains-more-with-fewer-dimensions:
    {kind: regime_contrast, regime: "dimensions:latent_dim=4", reference: "dimensions:latent_dim=64", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  gains-more-with-fewer-parameters:
    {kind: regime_contrast, regime: "parameters:budget=0.25", reference: "parameters:budget=4.0", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  gains-more-with-fewer-examples:
    {kind: regime_contrast, regime: "examples:splits.max_train=450", reference: "examples:splits.max_train=4500", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
