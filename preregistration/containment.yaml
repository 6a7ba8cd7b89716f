# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: containment
run: on_request
question: >-
  Which geometries are a conventional scorer in another form, which are a cheaper way to the same
  scores, and which reach scores that a conventional family does not?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

search:
  trials: 6

# Each family teaches in six hidden dimensions. Its own geometry and every ladder learn from it.
regimes:
  dot:
    {task: synthetic, theory: true, teacher: {family: dot, dim: 6},
     methods: [geoaft_dot, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  cosine:
    {task: synthetic, theory: true, teacher: {family: cosine, dim: 6},
     methods: [geoaft_cosine, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  squared_l2:
    {task: synthetic, theory: true, teacher: {family: squared_l2, dim: 6},
     methods: [geoaft_squared_l2, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  mahalanobis:
    {task: synthetic, theory: true, teacher: {family: mahalanobis, dim: 6},
     methods: [geoaft_mahalanobis, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  l1:
    {task: synthetic, theory: true, teacher: {family: l1, dim: 6},
     methods: [geoaft_l1, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  l2:
    {task: synthetic, theory: true, teacher: {family: l2, dim: 6},
     methods: [geoaft_l2, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  lp:
    {task: synthetic, theory: true, teacher: {family: lp, dim: 6, p: 3},
     methods: [geoaft_lp, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  rational_quadratic:
    {task: synthetic, theory: true, teacher: {family: rational_quadratic, dim: 6},
     methods: [geoaft_rational_quadratic, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  spherical:
    {task: synthetic, theory: true, teacher: {family: spherical, dim: 6},
     methods: [geoaft_spherical, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  hyperbolic:
    {task: synthetic, theory: true, teacher: {family: hyperbolic, dim: 6},
     methods: [geoaft_hyperbolic, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  mixed_curvature:
    {task: synthetic, theory: true, teacher: {family: mixed_curvature, dim: 6},
     methods: [geoaft_mixed_curvature, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  local_metric:
    {task: synthetic, theory: true, teacher: {family: local_metric, dim: 6},
     methods: [geoaft_local_metric, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  learned_kernel:
    {task: synthetic, theory: true, teacher: {family: learned_kernel, dim: 6},
     methods: [geoaft_learned_kernel, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}
  dynamic:
    {task: synthetic, theory: true, teacher: {family: dynamic, dim: 6},
     methods: [geoaft_dynamic, lora_r1, lora_r3, full_qk, bias_r3, bias_r6, bias_full, mlp_w2, mlp_w4, mlp_w12, mlp_w24]}

methods:
  geoaft_dot: {kind: geoaft, family: dot, dim: 6, grid: &rates {lr: [0.002, 0.005, 0.015, 0.04, 0.1, 0.25]}}
  geoaft_cosine: {kind: geoaft, family: cosine, dim: 6, grid: *rates}
  geoaft_squared_l2: {kind: geoaft, family: squared_l2, dim: 6, grid: *rates}
  geoaft_mahalanobis: {kind: geoaft, family: mahalanobis, dim: 6, grid: *rates}
  geoaft_l1: {kind: geoaft, family: l1, dim: 6, grid: *rates}
  geoaft_l2: {kind: geoaft, family: l2, dim: 6, grid: *rates}
  geoaft_lp: {kind: geoaft, family: lp, dim: 6, grid: {p: [1, 4], lr: [0.01, 0.03, 0.1]}}
  geoaft_rational_quadratic: {kind: geoaft, family: rational_quadratic, dim: 6, grid: *rates}
  geoaft_spherical: {kind: geoaft, family: spherical, dim: 6, grid: *rates}
  geoaft_hyperbolic: {kind: geoaft, family: hyperbolic, dim: 6, grid: *rates}
  geoaft_mixed_curvature: {kind: geoaft, family: mixed_curvature, dim: 6, grid: *rates}
  geoaft_local_metric: {kind: geoaft, family: local_metric, dim: 6, grid: *rates}
  geoaft_learned_kernel: {kind: geoaft, family: learned_kernel, dim: 6, grid: *rates}
  geoaft_dynamic: {kind: geoaft, family: dynamic, dim: 6, grid: *rates}
  # A geometry has about 200 parameters. Each ladder runs from under that to over twice that.
  lora_r1: {kind: lora, rank: 1, grid: *rates}
  lora_r3: {kind: lora, rank: 3, grid: *rates}
  full_qk: {kind: full_qk, grid: *rates}
  bias_r3: {kind: containment, rank: 3, grid: *rates}
  bias_r6: {kind: containment, rank: 6, grid: *rates}
  bias_full: {kind: containment, rank: full, grid: *rates}
  mlp_w2: {kind: pair_mlp, dim: 6, width: 2, grid: &mlp {lr: [0.01, 0.025, 0.05, 0.1, 0.2, 0.35]}}
  mlp_w4: {kind: pair_mlp, dim: 6, width: 4, grid: *mlp}
  mlp_w12: {kind: pair_mlp, dim: 6, width: 12, grid: *mlp}
  mlp_w24: {kind: pair_mlp, dim: 6, width: 24, grid: *mlp}

kinds:
  methods:
    - geoaft_dot
    - geoaft_cosine
    - geoaft_squared_l2
    - geoaft_mahalanobis
    - geoaft_l1
    - geoaft_l2
    - geoaft_lp
    - geoaft_rational_quadratic
    - geoaft_spherical
    - geoaft_hyperbolic
    - geoaft_mixed_curvature
    - geoaft_local_metric
    - geoaft_learned_kernel
    - geoaft_dynamic
  margin: 0.02
  multiple: 2
  against:
    bilinear: {methods: [lora_r1, lora_r3, full_qk], exact: beyond_bilinear}
    bilinear + key bias: {methods: [bias_r3, bias_r6, bias_full], exact: beyond_key_bias}
    dot product of features: {exact: compile_error}
    pair MLP: {methods: [mlp_w2, mlp_w4, mlp_w12, mlp_w24]}

# The unadapted model recovers 0, so these say that each new family recovers over 95 points.
gates:
  spherical-recovers: &own
    {kind: superiority, regime: spherical, method: geoaft_spherical, comparators: [base], margin: 0.95}
  hyperbolic-recovers: {<<: *own, regime: hyperbolic, method: geoaft_hyperbolic}
  mixed_curvature-recovers: {<<: *own, regime: mixed_curvature, method: geoaft_mixed_curvature}
  local_metric-recovers: {<<: *own, regime: local_metric, method: geoaft_local_metric}
  learned_kernel-recovers: {<<: *own, regime: learned_kernel, method: geoaft_learned_kernel}
  dynamic-recovers: {<<: *own, regime: dynamic, method: geoaft_dynamic}
