# @package _global_
model:
  width: 96
  dropout: 0.1
  feature_dropout: 0.1
  region_dropout: 0.0
  region_swap: 0.0
  swell:
    width: 96
    dropout: 0.1
    feature_dropout: 0.1
    epochs: 4
    batch_size: 16
    learning_rate: 0.005
    proposals: 40
    max_overlap: 0.5
    min_confidence: 0.3
    beam: 1

search:
  bs: 3
  length_exponent: 1.0
  prior_weight: 0.0
