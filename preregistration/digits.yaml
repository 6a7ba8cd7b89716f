# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: digits
question: >-
  On real frozen features, does a learned geometry beat Q/K-LoRA as the features are compressed,
  and is the gain more than a switch to Euclidean distance?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

search:
  trials: 6

regimes:
  digits:
    task: prototype
    data: digits
    steps: 300
    sweep: {latent_dim: [4, 8, 16, 32]}

methods:
  geoaft_lp: {kind: geoaft, family: lp, dim: 4, grid: {p: [1, 4], lr: [0.01, 0.03, 0.1]}}
  lora_r2: {kind: lora, rank: 2, grid: &rates {lr: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}} # GeoAFT's budget
  full_qk: {kind: full_qk, grid: *rates}
  key_norm: {kind: key_norm, grid: *rates}
  lora_key_norm: {kind: key_norm, lora_rank: 2, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 4, grid: *rates}
  fixed_geometry: {kind: fixed_geometry, grid: {family: [l1, l2], lr: [0.003, 0.03, 0.3]}}
  containment: {kind: containment, rank: 4, grid: *rates}
  mlp_rich: {kind: pair_mlp, features: rich, dim: 4, width: 4, grid: *rates}

map:
  method: geoaft_lp
  comparators: [lora_r2, full_qk, key_norm, lora_key_norm, projected_dot, fixed_geometry, containment, mlp_rich]
  margin: 0.02

gates:
  beats-lora:
    {kind: superiority, regime: digits, method: geoaft_lp, comparators: [lora_r2], margin: 0.005, max_parameter_ratio: 1.15}
  beats-euclidean:
    {kind: superiority, regime: digits, method: geoaft_lp, comparators: [key_norm, lora_key_norm], margin: 0.005}
  holds-against-controls:
    {kind: non_inferiority, regime: digits, method: geoaft_lp, comparators: [containment, mlp_rich], margin: 0.02}
