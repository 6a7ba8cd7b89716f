# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: frozen-features
run: on_request
question: >-
  On the frozen features of pretrained models, does changing how queries are compared with keys
  improve prediction, does the gain survive conventional controls, and does it grow as the features
  are compressed?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

search:
  trials: 7

regimes:
  banking77: &few-shot
    task: prototype
    data: banking77
    model: &minilm sentence-transformers/all-MiniLM-L6-v2
    shots: 5
    splits: &splits {train: 0.4, validation: 0.2, test: 0.4}
    steps: 200
    sweep: &compression {latent_dim: [64, 8]}
  clinc150: {<<: *few-shot, data: clinc150}
  omniglot: {<<: *few-shot, data: omniglot, model: facebook/dinov2-small, image_size: 112, pooling: first, shots: 1}
  cranfield: {task: retrieval, data: cranfield, model: *minilm, max_tokens: 256, splits: *splits, steps: 100, sweep: *compression}
  mammals: {task: hierarchy, data: wordnet_mammals, model: *minilm, splits: *splits, steps: 200, sweep: *compression}

# A geometry of width 8 has as many parameters as a LoRA of rank 4.
methods:
  geoaft_lp: {kind: geoaft, family: lp, grid: &rates {lr: [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}}
  geoaft_mahalanobis: {kind: geoaft, family: mahalanobis, grid: *rates}
  geoaft_hyperbolic: {kind: geoaft, family: hyperbolic, grid: *rates}
  geoaft_spherical: {kind: geoaft, family: spherical, grid: *rates}
  lora: {kind: lora, rank: 4, grid: *rates}
  key_norm: {kind: key_norm, grid: &gate-rates {lr: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]}}
  lora_key_norm: {kind: key_norm, lora_rank: 4, grid: *rates}
  projected_dot: {kind: projected_dot, grid: *rates}
  fixed_geometry: {kind: fixed_geometry, family: l2, grid: *gate-rates}
  containment: {kind: containment, rank: 8, grid: *rates}
  pair_mlp: {kind: pair_mlp, width: 4, tied: false, grid: *rates}

map:
  method: geoaft_lp
  comparators: &controls [lora, key_norm, lora_key_norm, projected_dot, fixed_geometry, containment, pair_mlp]
  margin: 0.02

gates:
  banking77-helps:
    {<<: &claim {kind: superiority, method: geoaft_lp, margin: 0.005}, regime: banking77, comparators: [base]}
  banking77-beats-controls:
    {<<: *claim, regime: banking77, comparators: *controls}
  banking77-gains-more-when-compressed:
    {<<: &contrast {kind: regime_contrast, method: geoaft_lp, comparators: [lora], margin: 0}, regime: "banking77:latent_dim=8", reference: "banking77:latent_dim=64"}
  clinc150-helps:
    {<<: *claim, regime: clinc150, comparators: [base]}
  clinc150-beats-controls:
    {<<: *claim, regime: clinc150, comparators: *controls}
  clinc150-gains-more-when-compressed:
    {<<: *contrast, regime: "clinc150:latent_dim=8", reference: "clinc150:latent_dim=64"}
  omniglot-helps:
    {<<: *claim, regime: omniglot, comparators: [base]}
  omniglot-beats-controls:
    {<<: *claim, regime: omniglot, comparators: *controls}
  omniglot-gains-more-when-compressed:
    {<<: *contrast, regime: "omniglot:latent_dim=8", reference: "omniglot:latent_dim=64"}
  cranfield-helps:
    {<<: *claim, regime: cranfield, comparators: [base]}
  cranfield-beats-controls:
    {<<: *claim, regime: cranfield, comparators: *controls}
  cranfield-gains-more-when-compressed:
    {<<: *contrast, regime: "cranfield:latent_dim=8", reference: "cranfield:latent_dim=64"}
  mammals-helps:
    {<<: *claim, regime: mammals, comparators: [base]}
  mammals-beats-controls:
    {<<: *claim, regime: mammals, comparators: *controls}
  mammals-gains-more-when-compressed:
    {<<: *contrast, regime: "mammals:latent_dim=8", reference: "mammals:latent_dim=64"}
  curvature-suits-the-hierarchy:
    {<<: *claim, regime: mammals, method: geoaft_hyperbolic, comparators: [geoaft_lp, geoaft_mahalanobis]}
