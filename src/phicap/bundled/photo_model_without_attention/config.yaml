data:
  name: flickr8k
  root: data/flickr8k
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
  scenes: null
encoder:
  name: dinov2_small
  weights: null
  hub: false
  revision: null
  batch_size: 16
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
  attention_grid: 8
  attention_heads: 4
  label_smoothing: 0.1
  tie_embeddings: true
  attention: false
  max_length: 20
  max_phrase_length: 7
  kappa: balanced
  grounding: 0.5
  refine: false
  refine_epochs: 3
search:
  bs: 20
  prune_by: mean
  length_exponent: 1.1
  beams_per_batch: 4096
  consensus: 0.0
  bp: 20
  threshold_log2: -1.6
  ban_repeated: last_word
  keep_bare_words: false
train:
  epochs: 14
  batch_size: 300
  optimizer: adamw
  learning_rate: 0.004
  schedule: one_cycle
  weight_decay: 0.5
  max_gradient_norm: 5.0
  monitor: loss
  patience: 5
  precision: auto
  beta1: 0.9
  halve_every: 10
  max_gradient_value: null
  checkpoint_minutes: 5.0
self_critical:
  epochs: 0
  batch_size: 32
  captions: 5
  learning_rate: 0.0002
seed: 0
device: auto
run_dir: null
init_from: null
