# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: full-size
run: by_name # snakemake --cores 4 --config study=full-size device=cuda
question: >-
  With all of each registered data set, every layer, uncompressed features and larger models, does a learned
  geometry improve on Q/K-LoRA at the same budget, alone or beside it, and more so at INT4?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

search:
  trials: 5

regimes:
  mrpc: &text
    task: classification
    data: mrpc
    model: google-bert/bert-base-uncased
    layers: all
    steps: 1200
    sweep: &rounding {precision: [bf16, int4]}
  clinc150: {<<: *text, data: clinc150, two_level: true, steps: 2400}
  fashion:
    task: classification
    data: fashion_mnist
    model: google/vit-base-patch16-224
    pooling: first
    layers: all
    steps: 1600
    sweep: *rounding
  wikitext:
    task: language_model
    data: wikitext2
    model: HuggingFaceTB/SmolLM2-135M
    layers: all
    max_tokens: 512
    steps: 500
    sweep: *rounding

methods:
  base: {kind: base, grid: &rates {lr: [0.0001, 0.0003, 0.001, 0.003, 0.01]}}
  geoaft: {kind: geoaft, family: lp, dim: 8, grid: &term-rates {lr: [0.001, 0.003, 0.01, 0.03, 0.1]}}
  geoaft_lora: {kind: geoaft, family: lp, dim: 8, lora_rank: 5, grid: &lora-rates {lr: [0.0003, 0.001, 0.003, 0.01, 0.03]}}
  lora: {kind: lora, rank: 5, grid: *lora-rates} # SmolLM2 has fewer key heads, so rank 4 would fall short
  lora_summed: {kind: lora, rank: 10, grid: *lora-rates}
  full_qk: {kind: full_qk, grid: {lr: [0.00001, 0.00003, 0.0001, 0.0003, 0.001]}}
  projected_dot: {kind: projected_dot, dim: 8, grid: *term-rates}
  containment: {kind: containment, rank: 8, grid: *term-rates}

map:
  method: geoaft
  comparators: [base, lora, full_qk, projected_dot, containment]
  margin: 0.01

gates:
  mrpc-beats-controls:
    {kind: superiority, regime: mrpc, metric: log_loss, method: geoaft, comparators: [base, lora, projected_dot, containment], margin: 0}
  mrpc-adds-to-lora:
    {kind: superiority, regime: mrpc, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  mrpc-gains-more-at-int4:
    {kind: regime_contrast, regime: "mrpc:precision=int4", reference: "mrpc:precision=bf16", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  clinc150-beats-controls:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft, comparators: [base, lora, projected_dot, containment], margin: 0}
  clinc150-adds-to-lora:
    {kind: superiority, regime: clinc150, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  clinc150-gains-more-at-int4:
    {kind: regime_contrast, regime: "clinc150:precision=int4", reference: "clinc150:precision=bf16", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  fashion-beats-controls:
    {kind: superiority, regime: fashion, metric: log_loss, method: geoaft, comparators: [base, lora, projected_dot, containment], margin: 0}
  fashion-adds-to-lora:
    {kind: superiority, regime: fashion, metric: log_loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  fashion-gains-more-at-int4:
    {kind: regime_contrast, regime: "fashion:precision=int4", reference: "fashion:precision=bf16", metric: log_loss, method: geoaft, comparators: [lora], margin: 0}
  wikitext-beats-controls:
    {kind: superiority, regime: wikitext, metric: loss, method: geoaft, comparators: [base, lora, projected_dot, containment], margin: 0}
  wikitext-adds-to-lora:
    {kind: superiority, regime: wikitext, metric: loss, method: geoaft_lora, comparators: [lora_summed], margin: 0, max_parameter_ratio: 1.01}
  wikitext-gains-more-at-int4:
    {kind: regime_contrast, regime: "wikitext:precision=int4", reference: "wikitext:precision=bf16", metric: loss, method: geoaft, comparators: [lora], margin: 0}
