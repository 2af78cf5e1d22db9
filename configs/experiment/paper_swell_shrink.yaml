# @package _global_
# Section 4.1. The paper gives no epochs, batch size or dropout rate: those are phicap's choices.
defaults:
  - override /data: coco
  - override /encoder: vgg16
  - override /model: swell_shrink

data:
  regions: data/visual_genome

text:
  tokenizer: alphanumeric

model:
  width: 512
  image_every_step: false
  region_encoder: bilstm
  summarizer: bilstm
  attention: false
  tie_embeddings: false
  label_smoothing: 0.0
  shortcut: false
  standardise: false
  prior_bias: false
  region_dropout: 0.0
  short_lists: 0.0
  swell:  # DenseCap's
    width: 512
    max_length: 15
    image_every_step: false
    proposals: 300
    max_overlap: 0.3
    beam: 1
    distinct: false
    folds: 1

search:
  bs: 2
  support_weight: 0.0
  length_exponent: 1.0
  no_repeat_content_words: false

train:
  epochs: 40
  monitor: cider
  batch_size: 100
  learning_rate: 1.0e-4
  beta1: 0.8
  schedule: halving
  halve_every: 10
  weight_decay: 0.0
  max_gradient_norm: null
  max_gradient_value: 1.0
