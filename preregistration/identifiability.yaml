# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: identifiability
question: >-
  When the true relation is known, does a small geometry recover it, and do conventional adapters
  and generic scorers with a like budget?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

search:
  trials: 6

regimes:
  lp15: {task: synthetic, teacher: {family: lp, p: 1.5}}
  l1: {task: synthetic, teacher: {family: l1}}
  mahalanobis: {task: synthetic, teacher: {family: mahalanobis}}
  rational_quadratic: {task: synthetic, teacher: {family: rational_quadratic}}
  bilinear: {task: synthetic, teacher: {family: dot}} # rank 4, which LoRA at rank 2 can express

methods:
  geoaft_lp: {kind: geoaft, family: lp, dim: 4, grid: {p: [1, 4], lr: [0.01, 0.03, 0.1]}}
  geoaft_l1: {kind: geoaft, family: l1, dim: 4, grid: &rates {lr: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}}
  geoaft_mahalanobis: {kind: geoaft, family: mahalanobis, dim: 4, grid: *rates}
  geoaft_rq: {kind: geoaft, family: rational_quadratic, dim: 4, grid: *rates}
  lora_r1: {kind: lora, rank: 1, grid: *rates}
  lora_r2: {kind: lora, rank: 2, grid: *rates} # GeoAFT's budget
  lora_r4: {kind: lora, rank: 4, grid: *rates}
  full_qk: {kind: full_qk, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 4, grid: *rates}
  fixed_geometry: {kind: fixed_geometry, grid: {family: [l1, squared_l2], lr: [0.003, 0.03, 0.3]}}
  containment: {kind: containment, rank: 4, grid: *rates}
  containment_full: {kind: containment, rank: full, grid: *rates}
  mlp_plain: {kind: pair_mlp, features: plain, dim: 4, width: 7, grid: &mlp {lr: [0.02, 0.04, 0.07, 0.12, 0.2, 0.35]}}
  mlp_rich: {kind: pair_mlp, features: rich, dim: 4, width: 4, grid: *mlp}

map:
  method: geoaft_lp
  comparators: [lora_r2, lora_r4, full_qk, projected_dot, fixed_geometry, containment, mlp_plain, mlp_rich]
  margin: 0.02

gates:
  # At the same budget, against everything bilinear.
  lp-beats-lora: &budget
    kind: superiority
    regime: lp15
    metric: recovery
    method: geoaft_lp
    comparators: [lora_r2, lora_r4, full_qk, projected_dot]
    margin: 0.05
    max_parameter_ratio: 1.15
  l1-beats-lora: {<<: *budget, regime: l1, method: geoaft_l1}
  mahalanobis-beats-lora: {<<: *budget, regime: mahalanobis, method: geoaft_mahalanobis}
  rq-beats-lora: {<<: *budget, regime: rational_quadratic, method: geoaft_rq}

  # The geometry has to be learned.
  lp-beats-fixed: {kind: superiority, regime: lp15, method: geoaft_lp, comparators: [fixed_geometry], margin: 0.05}

  # Against a known score family. For Mahalanobis, theory says that it cannot win.
  lp-beats-containment: &containment
    {<<: *budget, comparators: [containment, containment_full], margin: 0.02}
  l1-beats-containment: {<<: *containment, regime: l1, method: geoaft_l1}
  rq-beats-containment: {<<: *containment, regime: rational_quadratic, method: geoaft_rq}
  mahalanobis-beats-containment: {<<: *containment, regime: mahalanobis, method: geoaft_mahalanobis}
  mahalanobis-equals-containment:
    {<<: *containment, kind: equivalence, regime: mahalanobis, method: geoaft_mahalanobis}

  # Against generic scorers.
  lp-beats-mlp: &generic {<<: *budget, comparators: [mlp_plain, mlp_rich], margin: 0.02}
  l1-beats-mlp: {<<: *generic, regime: l1, method: geoaft_l1}
  mahalanobis-beats-mlp: {<<: *generic, regime: mahalanobis, method: geoaft_mahalanobis}
  rq-beats-mlp: {<<: *generic, regime: rational_quadratic, method: geoaft_rq}

  # Where the truth is bilinear, LoRA should tie or win.
  lora-holds-on-bilinear:
    {kind: non_inferiority, regime: bilinear, method: lora_r2, comparators: [geoaft_lp, geoaft_mahalanobis], margin: 0.02}
  lp-holds-on-bilinear: {kind: non_inferiority, regime: bilinear, method: geoaft_lp, comparators: [lora_r2], margin: 0.02}
