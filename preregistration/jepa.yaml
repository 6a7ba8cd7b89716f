# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: jepa
run: on_request
question: >-
  In latent prediction, does a learned distance between predicted and target latents give better
  representations than a fixed distance, a projected one, a generic score or a wider predictor?

seeds:
  search: [100]
  final: [0, 1, 2, 3, 4]

search:
  trials: 4

regimes:
  from-scratch:
    task: jepa
    data: fashion_mnist
    steps: 300
  frozen-dinov2:
    task: jepa
    data: fashion_mnist
    splits: {max_train: 2500, max_validation: 1000, max_test: 2000}
    model: facebook/dinov2-small
    image_size: 56
    latent_dim: 32
    steps: 300

# `base` is the fixed L2 distance. The rates are those of the networks.
methods:
  base: {kind: base, grid: &rates {lr: [0.001, 0.003, 0.01, 0.03]}}
  geoaft_lp: {kind: geoaft, family: lp, dim: 16, tied: true, grid: *rates}
  smooth_l1: {kind: predictor, distance: smooth_l1, grid: *rates}
  cosine: {kind: predictor, distance: cosine, grid: *rates}
  projected_distance: {kind: geoaft, family: squared_l2, dim: 16, tied: true, grid: *rates}
  learned_score: {kind: pair_mlp, dim: 12, width: 5, grid: *rates}
  wider_predictor: {kind: predictor, extra_units: 8, grid: *rates}
  untrained: {kind: predictor, trains: false, grid: *rates}

map:
  method: geoaft_lp
  comparators: &controls [base, smooth_l1, cosine, projected_distance, learned_score, wider_predictor]
  margin: 0.01

gates:
  from-scratch-learns:
    {kind: superiority, regime: from-scratch, method: base, comparators: [untrained], margin: 0.01}
  from-scratch-helps:
    {kind: superiority, regime: from-scratch, method: geoaft_lp, comparators: [base], margin: 0}
  from-scratch-beats-controls:
    {kind: superiority, regime: from-scratch, method: geoaft_lp, comparators: *controls, margin: 0}
  from-scratch-keeps-up:
    {kind: non_inferiority, regime: from-scratch, method: geoaft_lp, comparators: [base], margin: 0.01}
  frozen-dinov2-learns:
    {kind: superiority, regime: frozen-dinov2, method: base, comparators: [untrained], margin: 0.01}
  frozen-dinov2-helps:
    {kind: superiority, regime: frozen-dinov2, method: geoaft_lp, comparators: [base], margin: 0}
  frozen-dinov2-beats-controls:
    {kind: superiority, regime: frozen-dinov2, method: geoaft_lp, comparators: *controls, margin: 0}
  frozen-dinov2-keeps-up:
    {kind: non_inferiority, regime: frozen-dinov2, method: geoaft_lp, comparators: [base], margin: 0.01}
