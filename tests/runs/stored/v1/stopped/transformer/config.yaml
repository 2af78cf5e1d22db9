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
  table: null
  encoding: null
  score_tokenizer: ptb
  val_share: 0.1
  test_share: 0.1
  skip_missing: false
  regions: null
  region_images: null
  phrases: null
  text: null
  also: []
  limit: null
  scenes:
    train: 16
    val: 4
    test: 4
    seed: 0
encoder:
  name: pixels
  weights: null
  hub: false
  revision: null
  batch_size: 16
  reduce_jpegs: true
  precision: float32
  train: null
  learning_rate: 5.0e-05
  augment:
  - crop
  - color
chunker:
  name: builtin
text:
  min_count: 2
  rare_words: unknown
  tokenizer: words
  keep_case: false
  keep_punctuation: false
model:
  name: transformer
  standardise: true
  feature_dropout: 0.1
  width: 8
  max_length: 24
  attention_grid: 8
  attention_heads: 2
  label_smoothing: 0.1
  tie_embeddings: false
  layers: 2
  dropout: 0.1
search:
  bs: 5
  prune_by: mean
  length_exponent: 0.7
  beams_per_batch: 4096
  consensus: 0.0
  consensus_by: neighbours
  consensus_word_penalty: 0.0
  open_vocabulary: false
  check: false
  check_threshold: 0.3
  check_weight: 1.0
  temperature: null
  top_k: null
  top_p: null
  seed: 0
  no_repeat_ngram_size: 0
  no_repeat_content_words: false
train:
  epochs: 2
  batch_size: 40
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
  accumulate: 1
  workers: null
  deterministic: false
text_stage:
  epochs: 2
  batch_size: 300
  learning_rate: 0.004
  weight_decay: 0.05
self_critical:
  epochs: 0
  batch_size: 32
  captions: 5
  learning_rate: 0.0002
metrics: []
loggers: []
seed: 0
device: auto
run_dir: null
init_from: null
