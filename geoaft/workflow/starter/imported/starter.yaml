# Edit this file freely until you run `geoaft freeze` on it. After that, use `geoaft amend`.
# `geoaft check` validates it, and `geoaft schema` prints every key.
format: 1
study: starter # names the folder under results/
question: Does the new method answer more questions than the old one?

# Freeze this before your results exist, if you can. Otherwise the report says that they did.
regimes:
  questions:
    task: imported
    # Made-up scores, to replace with yours. The columns are method, example and each metric,
    # and optionally seed and group. For logs of lm-evaluation-harness, give a file for each method:
    #   results: {new: "new/*/samples_arc_easy_*.jsonl", old: "old/*/samples_arc_easy_*.jsonl"}
    results: runs.csv
    metrics: {exact_match: higher} # the first is the main one

methods:
  new: {kind: external}
  old: {kind: external}

# A gate is a claim that the results can pass or fail.
gates:
  answers-more:
    kind: superiority # or non_inferiority, or equivalence
    regime: questions
    method: new
    comparators: [old]
    margin: 0.02 # in the main metric's own units, so two points
