# This file marks results/published/ as GeoAFT's own studies, so the report explains the idea.
# A study folder made by `geoaft init` does not have it.

# What the GeoAFT authors report. The report sets it beside our own figures, and marks it as theirs.
reported:
  study: identifiability
  teachers: [lp, mahalanobis]
  leads: # of the matching geometry over each kind of method, in recovery
    lora: [0.399, 0.417]
    pair_mlp: [0.064, 0.122]

# Studies of an earlier round, each with the one that asks its question again. The answer counts only that one.
superseded:
  digits: embeddings
  frozen-features: embeddings
  precision: constraints
  pretrained-text: text-suite
  scale: constraints
