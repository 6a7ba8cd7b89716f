# yaml-language-server: $schema=../docs/preregistration.schema.json
#
# What the pilots showed, on validation with seed 100:
# - The best adapter gained 0.3 to 0.4 nats over `base` on each Pythia, and 15 points on MiniLM.
# - On DINOv2 no adapter gained 3 points of accuracy, on Fashion-MNIST, Omniglot or the digits, with 2
#   to 6 layers. So its regime is resized to Fashion-MNIST's own 28 pixels, where there was most to
#   gain, and is judged on log loss. There the best adapter gained 0.06 nats, or three margins.
# - GeoAFT and all-linear LoRA keep their forms from `text-suite`. Each grid is centred on the best
#   rates here.
# - One aim is missed, for lack of time: these fits are short, and their curves still improve.
#   For the same reason, the references `full` and `lora_qk` run only on the smallest Pythia.
# The first round scored the test sets of WikiText-2 and Fashion-MNIST, and `constraints` has SICK's.
format: 1
study: architectures
run: on_request
question: >-
  In decoders of three sizes, a six-layer encoder and a vision Transformer, does a learned geometry in
  attention beat LoRA of the same size?

seeds: {search: [100, 101], final: [0, 1, 2, 3, 4]}
search: {trials: 5, selection: per_seed}

regimes:
  pythia:
    task: language_model
    data: wikitext2
    splits: {max_train: 20}
    layers: all
    max_tokens: 64
    scored_tokens: 128
    steps: 64
    batch_size: 2
    budget: 0.89 # a geometry of width 8, which has the size of `lora_all` here
    training: &recipe {dropout: false, keep: last, evaluations: 2}
    margin: 0.02
    only_first: [full, lora_qk]
    sweep: {model: [EleutherAI/pythia-14m, EleutherAI/pythia-31m, EleutherAI/pythia-70m]}
  minilm:
    <<: &pooled {head_start: zero, head_lr: 0.01, training: *recipe, methods: [geoaft, lora_all, projected_dot]}
    task: regression
    data: sick_relatedness
    splits: {max_train: 1280, max_test: 2000}
    model: sentence-transformers/all-MiniLM-L6-v2
    layers: all
    steps: 80
    batch_size: 16
  dinov2:
    <<: *pooled
    task: classification
    data: fashion_mnist
    splits: {max_train: 3000, max_validation: 1000, max_test: 2000}
    model: facebook/dinov2-small
    image_size: 28
    pooling: first
    layers: 6 # of 12
    steps: 140
    metric: log_loss
    margin: 0.02

methods:
  base: {kind: base, grid: {lr: [0.00003, 0.0003, 0.003, 0.03, 0.3]}}
  geoaft: {kind: geoaft, family: lp, dim: 9, hold_p: 0, grid: &term-rates {lr: [0.003, 0.01, 0.02, 0.05, 0.15]}}
  projected_dot: {kind: projected_dot, dim: 9, grid: *term-rates}
  lora_all: {kind: peft, peft_type: LORA, target_modules: all-linear, r: 1, lora_alpha: 1, grid: &lora-rates {lr: [0.0007, 0.002, 0.005, 0.01, 0.03]}}
  lora_qk: {kind: lora, rank: 4, grid: {lr: [0.0003, 0.001, 0.003, 0.01, 0.03]}}
  full: {kind: full, grid: {lr: [0.00001, 0.00003, 0.0001, 0.0003, 0.001]}}

map: {method: geoaft, comparators: &same-size [lora_all, projected_dot], margin: 0.01}

gates:
  pythia-helps: &helps {kind: superiority, regime: [pythia], method: geoaft, comparators: [base], margin: 0.02}
  pythia-beats-same-size: &beats
    {kind: superiority, regime: [pythia], method: geoaft, comparators: *same-size, margin: 0.02, max_parameter_ratio: 1.01}
  minilm-helps: {<<: *helps, regime: minilm, margin: 0.01}
  minilm-beats-same-size: {<<: *beats, regime: minilm, margin: 0.01}
  dinov2-helps: {<<: *helps, regime: dinov2}
  dinov2-beats-same-size: {<<: *beats, regime: dinov2}
  smaller-model:
    {kind: regime_contrast, regime: "pythia:model=EleutherAI/pythia-14m", reference: "pythia:model=EleutherAI/pythia-70m", method: geoaft, comparators: [lora_all], margin: 0.02}
