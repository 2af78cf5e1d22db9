data:
  name: flickr8k
  root: data/flickr8k
  captions: null
  images: null
  features: null
  shuffle_features: false
  scenes: null
encoder:
  name: dinov2_small
  weights: null
  reduce_jpegs: true
chunker:
  name: builtin
text:
  min_count: 5
  rare_words: unknown
model:
  width: 256
  dropout: 0.3
  image_every_step: true
  prior_bias: true
  name: phi_lstm
  standardise: true
  feature_dropout: 0.2
  max_length: 20
  max_phrase_length: 7
  refine: false
  refine_epochs: 3
search:
  bs: 8
  prune_by: mean
  length_exponent: 1.1
  bp: 20
  threshold_log2: -1.6
  ban_repeated: last_word
train:
  epochs: 11
  batch_size: 300
  optimizer: adamw
  learning_rate: 0.004
  schedule: one_cycle
  weight_decay: 0.01
  max_gradient_norm: 5.0
  monitor: cider
  patience: 5
seed: 0
device: auto
run_dir: null
