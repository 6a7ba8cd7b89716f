# yaml-language-server: $schema=../docs/preregistration.schema.json
format: 1
study: full-size
run: by_name # snakemake --cores 4 --config study=full-size device=cuda
question: >-
  With every layer of larger models adapted on whole training sets, does a learned geometry in attention
  beat LoRA of the same size, does it add anything to LoRA, and more so at INT4?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

search: {trials: 5, selection: per_seed}

# The text regimes use their full official splits. Only parts of Fashion-MNIST and WikiText-2 are registered.
regimes:
  mrpc: &text
    task: classification
    data: mrpc
    model: google-bert/bert-base-uncased
    layers: all
    head_start: zero
    head_lr: 0.003
    splits: &splits {copies: together}
    training: &recipe
      {epochs: 10, warmup: 0.1, schedule: linear, weight_decay: 0.01, clip: 1.0, dropout: true, centre_keys: true, keep: best, evaluations: 10}
    sweep: &rounding {precision: [bf16, int4]}
  sick: {<<: *text, data: sick}
  stsb: {<<: *text, task: regression, data: stsb}
  clinc150: {<<: *text, data: clinc150, two_level: true, training: &shorter {<<: *recipe, epochs: 5, evaluations: 5}}
  fashion:
    {<<: *text, data: fashion_mnist, model: google/vit-base-patch16-224, pooling: first}
  wikitext:
    task: language_model
    data: wikitext2
    model: HuggingFaceTB/SmolLM2-135M
    layers: all
    max_tokens: 512
    splits: *splits
    training: *shorter
    sweep: *rounding

# The methods of `text-suite`. Their grids lie lower, as larger models need, and were not piloted.
methods:
  base: {kind: base, grid: {lr: [0.0001, 0.0003, 0.001, 0.003, 0.01]}}
  geoaft: {kind: geoaft, family: lp, dim: 9, hold_p: 0, grid: &rates {lr: [0.0003, 0.001, 0.003, 0.01, 0.03]}}
  geoaft_lora: {kind: geoaft_all_linear, family: lp, dim: 9, hold_p: 0, lora_rank: 1, grid: &lora-rates {lr: [0.0001, 0.0003, 0.001, 0.003, 0.01]}}
  lora: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 1, lora_alpha: 1, grid: *lora-rates}
  lora_summed: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 2, lora_alpha: 2, grid: *lora-rates}
  lora_qk: {kind: lora, rank: 6, grid: *lora-rates} # SmolLM2 has fewer key heads, so rank 5 would fall short
  projected_dot: {kind: projected_dot, dim: 9, grid: *rates}
  full_qk: {kind: full_qk, grid: {lr: [0.00001, 0.00003, 0.0001, 0.0003, 0.001]}}
  full: {kind: full, grid: {lr: [0.000003, 0.00001, 0.00003, 0.0001, 0.0003]}}

map: {method: geoaft, comparators: &same-size [lora, lora_qk, projected_dot], margin: 0.01}

gates:
  mrpc-beats-controls:
    {kind: superiority, regime: mrpc, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.03}
  mrpc-adds-to-lora:
    {kind: superiority, regime: mrpc, method: geoaft_lora, comparators: [lora_summed], margin: 0.01, max_parameter_ratio: 1.03}
  mrpc-gains-more-at-int4:
    {kind: regime_contrast, regime: "mrpc:precision=int4", reference: "mrpc:precision=bf16", method: geoaft, comparators: [lora], margin: 0}
  clinc150-beats-controls:
    {kind: superiority, regime: clinc150, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.03}
  clinc150-adds-to-lora:
    {kind: superiority, regime: clinc150, method: geoaft_lora, comparators: [lora_summed], margin: 0.01, max_parameter_ratio: 1.03}
  clinc150-gains-more-at-int4:
    {kind: regime_contrast, regime: "clinc150:precision=int4", reference: "clinc150:precision=bf16", method: geoaft, comparators: [lora], margin: 0}
  fashion-beats-controls:
    {kind: superiority, regime: fashion, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.03}
  fashion-adds-to-lora:
    {kind: superiority, regime: fashion, method: geoaft_lora, comparators: [lora_summed], margin: 0.01, max_parameter_ratio: 1.03}
  fashion-gains-more-at-int4:
    {kind: regime_contrast, regime: "fashion:precision=int4", reference: "fashion:precision=bf16", method: geoaft, comparators: [lora], margin: 0}
  wikitext-beats-controls:
    {kind: superiority, regime: wikitext, method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.03}
  wikitext-adds-to-lora:
    {kind: superiority, regime: wikitext, method: geoaft_lora, comparators: [lora_summed], margin: 0.01, max_parameter_ratio: 1.03}
  wikitext-gains-more-at-int4:
    {kind: regime_contrast, regime: "wikitext:precision=int4", reference: "wikitext:precision=bf16", method: geoaft, comparators: [lora], margin: 0}
  pairs-beats-controls:
    {kind: superiority, regime: &pairs [mrpc, sick, stsb], method: geoaft, comparators: *same-size, margin: 0.01, max_parameter_ratio: 1.03}
  pairs-adds-to-lora:
    {kind: superiority, regime: *pairs, method: geoaft_lora, comparators: [lora_summed], margin: 0.01, max_parameter_ratio: 1.03}
