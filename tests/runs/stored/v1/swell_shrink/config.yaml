data:
  name: scenes
  root: null
  captions: null
  images: null
  features: null
  shuffle_features: false
  regions: null
  region_images: null
  phrases: null
  scenes:
    train: 60
    val: 12
    test: 12
    seed: 0
encoder:
  name: pixels
  weights: null
chunker:
  name: builtin
text:
  min_count: 5
  rare_words: unknown
model:
  width: 16
  dropout: 0.1
  image_every_step: true
  prior_bias: true
  name: swell_shrink
  standardise: true
  feature_dropout: 0.1
  k: 6
  swell:
    width: 16
    dropout: 0.1
    image_every_step: true
    prior_bias: true
    reuse: null
    labels: auto
    max_length: 8
    feature_dropout: 0.1
    epochs: 12
    batch_size: 6
    learning_rate: 0.005
    proposals: 40
    max_overlap: 0.5
    min_confidence: 0.0
    max_regions: 6
    beam: 1
    distinct: true
    align:
      epochs: 3
      verbs: true
      resemblance: 0.4
  max_length: 24
  order: salient_first
  summarizer: bilstm
  shortcut: true
  arrangement: transformation_first
  region_dropout: 0.0
  region_swap: 0.0
search:
  bs: 3
  prune_by: mean
  length_exponent: 1.0
train:
  epochs: 14
  batch_size: 20
  optimizer: adamw
  learning_rate: 0.01
  schedule: one_cycle
  weight_decay: 0.01
  max_gradient_norm: 5.0
  monitor: loss
  patience: 5
  precision: auto
  beta1: 0.9
  halve_every: 10
  max_gradient_value: null
seed: 0
device: auto
run_dir: null
