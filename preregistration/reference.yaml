# A check of the trainer, and no claim about geometry. Google's BERT repository reports this model,
# fully fine-tuned for 4 epochs, at 73.6 Spearman on STS-B's test set and 71.1 accuracy on MRPC's.
format: 1
study: reference
question: Does full fine-tuning of BERT-Tiny reach the test scores that its authors report?
run: on_request

seeds: {search: [100], final: [0, 1, 2]}
search: {trials: 3, selection: once}

regimes:
  stsb: {task: regression, data: stsb, model: &tiny google/bert_uncased_L-2_H-128_A-2, training: {epochs: 4}}
  mrpc: {task: classification, data: mrpc, model: *tiny, training: {epochs: 4}}

methods:
  # In a pilot on validation, 0.0003 beat 0.0001 and 0.00003 on both tasks, so the grid is centred on it.
  full: {kind: full, grid: {lr: [0.0001, 0.0003, 0.001]}}
