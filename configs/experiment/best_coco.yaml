# @package _global_
# The best phi-LSTM found on the validation split of a COCO subset: see docs/results.md.
# `model=flat` and `model=transformer` get the same training and search, as its controls.
defaults:
  - override /data: coco
  - override /encoder: siglip_base

search:
  bs: 20
  consensus: 2.0
  consensus_word_penalty: 0.04

train:
  epochs: 12
  weight_decay: 0.5
  monitor: loss

for_models:
  any:  # each model gets those of these keys that it has
    model: {label_smoothing: 0.1, tie_embeddings: true}
  flat, phi_lstm:
    model: {attention: true}
  flat:
    search: {bs: 50, consensus: 5.0}
  phi_lstm:
    model: {word_indicator: true}
    search:
      bs: 50
      threshold_log2: null
      ban_repeated: noun
      consensus: 1.5
      consensus_word_penalty: 0.0
  swell_shrink:
    search:
      consensus: 6.0
      consensus_word_penalty: 0.04
      check: true
      check_threshold: 0.0
      check_weight: 2.0
    self_critical: {epochs: 1}
    text_stage: {epochs: 0}  # `data.text` gains through consensus alone
    train: {epochs: 10, weight_decay: 0.3}
    with_lm:  # The pretrained shrink has no self-critical stage, and keeps its text stage.
      self_critical: {epochs: 0}
      text_stage: {epochs: 1}
