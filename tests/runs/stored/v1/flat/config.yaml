data:
  name: scenes
  root: null
  captions: null
  images: null
  features: null
  shuffle_features: false
  scenes:
    train: 200
    val: 20
    test: 1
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
  width: 8
  dropout: 0.1
  image_every_step: true
  prior_bias: true
  name: flat
  standardise: true
  feature_dropout: 0.1
  max_length: 24
search:
  bs: 3
  prune_by: mean
  length_exponent: 1.0
train:
  epochs: 4
  batch_size: 25
  optimizer: adamw
  learning_rate: 0.03
  schedule: one_cycle
  weight_decay: 0.01
  max_gradient_norm: 5.0
  monitor: cider
  patience: 4
seed: 0
device: auto
run_dir: null
