# @package _global_
# The best phi-LSTM found on the validation split: see docs/results.md.
# `model=flat` and `model=transformer` get the same training and search, as its controls.
defaults:
  - override /data: flickr8k

search:
  bs: 20
  consensus: 1.5

train:
  epochs: 14
  weight_decay: 0.5
  monitor: loss

for_models:
  any:  # each model gets those of these keys that it has
    model: {label_smoothing: 0.1, tie_embeddings: true}
  flat, phi_lstm:
    model: {attention: true}
  phi_lstm:
    model: {word_indicator: true}
    search: {bs: 50, threshold_log2: null, consensus_word_penalty: 0.02}
  swell_shrink:
    search: {consensus: 3.0, consensus_word_penalty: 0.04}
    train: {epochs: 10, weight_decay: 0.3}
