# yaml-language-server: $schema=../docs/preregistration.schema.json
#
# What the pilots showed, on validation with seeds 100 and 101, at 64, 16 and 4 dimensions:
# - The best fixed score leaves little to learn. The best method gained 5 to 11 points over it on
#   Omniglot at 16 and 64 dimensions, at most 3.5 on TREC and the mammals, and at most 1.5 on Banking77
#   and CLINC150. Most regimes thus gain less than three margins. They stay, since the question is
#   whether anything beats a fixed score, and at which width.
# - Where training does not help, the lowest rate is the best, so many choices will lie at that edge.
# - Decay toward the fixed score helped on novel classes and leaves, and not on TREC.
# - Tied projections, the one other form tried, were worse on Omniglot and TREC and better by under
#   1 point elsewhere.
# - Omniglot's seeds differ by about 2 points, which takes 20 of them.
# `frozen-features` scored test examples of all these data sets but TREC, which `text-suite` scores.
format: 1
study: embeddings
run: on_request
question: >-
  When frozen embeddings are compressed to a few dimensions, does a learned geometry compare them
  better than the best fixed score, and better than LoRA of the same size?

seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
search: {trials: 5, selection: per_seed}

regimes:
  banking77: &few-shot
    task: prototype
    data: banking77
    model: &minilm sentence-transformers/all-MiniLM-L6-v2
    shots: 5
    redraw_classes: true
    splits: {train: 0.4, validation: 0.2, test: 0.4, max_train: 4000}
    base_score: best
    steps: 200
    training: &recipe {weight_decay: 2}
    sweep: &dimensions {latent_dim: [64, 16, 4, 2]}
    methods: [geoaft, lora, projected_dot, cosine, euclidean, lda]
  clinc150:
    {<<: *few-shot, data: clinc150, splits: {train: 0.4, validation: 0.2, test: 0.4, max_train: 6000}}
  omniglot:
    {<<: *few-shot, data: omniglot, model: facebook/dinov2-small, image_size: 84, pooling: first, shots: 1}
  trec:
    {task: prototype, data: trec, model: *minilm, base_score: best, steps: 200, training: {weight_decay: 0.1}, sweep: *dimensions}
  mammals:
    task: hierarchy
    data: wordnet_mammals
    model: *minilm
    target: parent
    splits: {train: 0.4, validation: 0.2, test: 0.4}
    base_score: best
    steps: 200
    training: *recipe
    sweep: *dimensions
    methods: [geoaft, lora, projected_dot, cosine, euclidean, key_prior]

# A geometry of width 8 has as many parameters as a LoRA of rank 4.
methods:
  geoaft: {kind: geoaft, family: lp, dim: 8, hold_p: 0, grid: &rates {lr: [0.0003, 0.003, 0.03, 0.1, 0.3]}}
  lora: {kind: lora, rank: 4, grid: *rates}
  projected_dot: {kind: projected_dot, dim: 8, grid: *rates}
  cosine: {kind: fixed_score, score: cosine}
  euclidean: {kind: fixed_score, score: euclidean}
  lda: {kind: fixed_score, score: lda}
  key_prior: {kind: fixed_score, score: key_prior}

map: {method: geoaft, comparators: [base, lora, projected_dot], margin: 0.02}

gates:
  wide-helps: &helps
    kind: superiority
    regime: &wide ["banking77:latent_dim=64", "clinc150:latent_dim=64", "omniglot:latent_dim=64", "trec:latent_dim=64", "mammals:latent_dim=64"]
    method: geoaft
    comparators: [base]
    margin: 0.01
  narrow-helps:
    <<: *helps
    regime: &narrow ["banking77:latent_dim=4", "clinc150:latent_dim=4", "omniglot:latent_dim=4", "trec:latent_dim=4", "mammals:latent_dim=4"]
  wide-beats-same-size: &beats {<<: *helps, comparators: [lora, projected_dot], max_parameter_ratio: 1.07}
  narrow-beats-same-size: {<<: *beats, regime: *narrow}
  same-as-lora:
    {kind: equivalence, regime: [banking77, clinc150, omniglot, trec, mammals], method: geoaft, comparators: [lora], margin: 0.01}
  banking77-gains-more-when-narrow: &contrast
    {kind: regime_contrast, method: geoaft, comparators: [lora], margin: 0.01, regime: "banking77:latent_dim=4", reference: "banking77:latent_dim=64"}
  clinc150-gains-more-when-narrow:
    {<<: *contrast, regime: "clinc150:latent_dim=4", reference: "clinc150:latent_dim=64"}
  omniglot-gains-more-when-narrow:
    {<<: *contrast, regime: "omniglot:latent_dim=4", reference: "omniglot:latent_dim=64"}
  trec-gains-more-when-narrow:
    {<<: *contrast, regime: "trec:latent_dim=4", reference: "trec:latent_dim=64"}
  mammals-gains-more-when-narrow:
    {<<: *contrast, regime: "mammals:latent_dim=4", reference: "mammals:latent_dim=64"}
