# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: conditional
run: on_request
question: >-
  When the true geometry varies by input, head or neighbourhood, does a conditional geometry beat a
  global one and generic scorers at the same budget, and what does it cost when nothing varies?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

search:
  trials: 10

regimes:
  input_metric:
    task: synthetic
    teacher: {family: local_metric}
    methods: &one_head [by_input, by_neighbourhood, global, router, router_compiled, projected_dot, mlp]
  input_selector: {task: synthetic, teacher: {family: dynamic, through: selector}, methods: *one_head}
  neighbourhood:
    task: synthetic
    teacher: {family: dynamic, given: neighbourhood, through: metric, variation: 4}
    methods: *one_head
  constant: {task: synthetic, teacher: {family: squared_l2}, methods: *one_head}
  # The teacher uses all 16 coordinates, as the router's operators do. Four dimensions cannot hold it.
  input_full_width: {task: synthetic, teacher: {family: dynamic, through: selector, dim: 16}, methods: *one_head}
  # Two heads. A control has its budget for each head, and `shared` pools the two.
  head:
    task: synthetic
    teacher: {family: lp, p: 1.5}
    heads: 2
    methods: [by_head, shared, router, router_compiled, projected_dot, mlp]

methods:
  by_input:
    kind: geoaft
    family: dynamic
    given: query
    dim: 4
    grid: &mechanisms {through: [selector, metric, coordinates, kernel, curvature], lr: [0.02, 0.07]}
  by_neighbourhood: {kind: geoaft, family: dynamic, given: neighbourhood, dim: 4, grid: *mechanisms}
  global: # as many families to choose from as the conditional methods have mechanisms
    kind: geoaft
    dim: 5
    grid: &families {family: [lp, squared_l2, rational_quadratic, learned_kernel, hyperbolic], lr: [0.02, 0.07]}
  by_head: {kind: geoaft, dim: 4, grid: *families}
  shared: {kind: geoaft, dim: 8, share_heads: true, grid: *families}
  router:
    {kind: router, hidden: 7, grid: &rates {lr: [0.001, 0.002, 0.004, 0.008, 0.015, 0.03, 0.06, 0.1, 0.2, 0.3]}}
  router_compiled: {kind: router, hidden: 7, compiled: true, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 5, grid: *rates}
  mlp: {kind: pair_mlp, dim: 4, width: 6, grid: {lr: [0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3]}}

map:
  method: by_input
  comparators: [global, router, projected_dot, mlp]
  margin: 0.02

gates:
  input-metric-beats-global: &claim
    kind: superiority
    regime: input_metric
    method: by_input
    comparators: [global]
    margin: 0.02
    max_parameter_ratio: 1.1
  input-metric-beats-generic: &generic {<<: *claim, comparators: [router, projected_dot, mlp]}
  input-selector-beats-global: {<<: *claim, regime: input_selector}
  input-selector-beats-generic: {<<: *generic, regime: input_selector}
  full-width-beats-router: {<<: *claim, regime: input_full_width, comparators: [router]}
  neighbourhood-beats-global: {<<: *claim, regime: neighbourhood, method: by_neighbourhood}
  neighbourhood-beats-generic: {<<: *generic, regime: neighbourhood, method: by_neighbourhood}
  head-beats-shared: {<<: *claim, regime: head, method: by_head, comparators: [shared]}
  head-beats-generic: {<<: *generic, regime: head, method: by_head}
  input-costs-nothing-when-constant: &free {<<: *claim, kind: non_inferiority, regime: constant}
  neighbourhood-costs-nothing-when-constant: {<<: *free, method: by_neighbourhood}
  compiling-costs-nothing: {<<: *free, regime: input_full_width, method: router_compiled, comparators: [router]}
