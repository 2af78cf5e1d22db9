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
  name: phi_lstm
  standardise: true
  feature_dropout: 0.1
  max_length: 20
  max_phrase_length: 7
  refine: false
  refine_epochs: 3
search:
  bs: 20
  prune_by: mean
  length_exponent: 1.0
  bp: 30
  threshold_log2: -1.6
  ban_repeated: last_word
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
