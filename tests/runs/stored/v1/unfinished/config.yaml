data:
  name: scenes
  root: null
  captions: null
  images: null
  features: null
  shuffle_features: false
  image_column: null
  caption_column: null
  split_column: null
  val_share: 0.1
  test_share: 0.1
  skip_missing: false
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
  hub: false
  revision: null
  batch_size: 16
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
  kappa: balanced
  refine: true
  refine_epochs: 2
search:
  bs: 8
  prune_by: mean
  length_exponent: 1.1
  beams_per_batch: 2048
  bp: 20
  threshold_log2: -1.6
  ban_repeated: last_word
  keep_bare_words: false
train:
  epochs: 3
  batch_size: 20
  optimizer: adamw
  learning_rate: 0.01
  schedule: one_cycle
  weight_decay: 0.01
  max_gradient_norm: 5.0
  monitor: cider
  patience: 5
  precision: float32
  beta1: 0.9
  halve_every: 10
  max_gradient_value: null
  checkpoint_minutes: 5.0
seed: 0
device: auto
run_dir: null
init_from: null
