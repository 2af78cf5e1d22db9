# How runs of earlier releases are read. These are not defaults: a new run never takes them.

# A stored config that lacks one of these keys gets the value that keeps the run as it was.
added_keys:
  init_from: null
  metrics: []
  loggers: []
  data:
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
    also: []
    limit: null
    text: null
    parts: null
    version: 1
  encoder:
    hub: false
    revision: null
    batch_size: 16
    reduce_jpegs: false
    precision: float32
    train: null
    learning_rate: 5.0e-5
    augment: [crop, color]
  search:
    beams_per_batch: 4096
    consensus: 0.0
    consensus_by: neighbours
    consensus_word_penalty: 0.0
    open_vocabulary: false
    check: false
    check_threshold: 0.3
    check_weight: 1.0
    rerankers: []
    temperature: null
    top_k: null
    top_p: null
    seed: 0
  text: {tokenizer: alphanumeric, keep_case: false, keep_punctuation: false, house_style: false}
  train:
    val_images: null
    precision: auto
    beta1: 0.9
    epsilon: 1.0e-8
    halve_every: 10
    max_gradient_value: null
    checkpoint_minutes: 5.0
    accumulate: 1
    workers: null
    deterministic: false
  text_stage: {epochs: 2, batch_size: 300, learning_rate: 0.004, weight_decay: 0.05}
  self_critical: {epochs: 0, batch_size: 32, captions: 5, learning_rate: 0.0002}

added_keys_by_model:
  flat:
    model: &attention
      label_smoothing: 0.0
      tie_embeddings: false
      attention: false
      attention_grid: 8
      attention_heads: 4
    search: &guards {no_repeat_ngram_size: 0, no_repeat_content_words: false}
  lm:
    model: {whole_softmax: 1.0, attention: false}
    search: {no_repeat_content_words: false}
  phi_lstm:
    model:
      <<: *attention
      kappa: balanced
      grounding: 0.5
      refine: false
      refine_epochs: 3
      word_indicator: false
    search: {keep_bare_words: false, keep_function_words: false}
  swell_shrink:
    model:
      region_encoder: bilstm
      attention: false
      tie_embeddings: false
      label_smoothing: 0.0
      short_lists: 0.0
      unseen_regions: true  # their swells have none, so this changes nothing
      lm: null
      lm_revision: null
      lm_checksum: null
      tuning: lora
      lora_rank: 16
      lm_learning_rate: 3.0e-4
      whole_softmax: 0.05
      noun_swap: 0.0
      swell:
        name: dense_captioner  # or the detector, as the upgrade finds from the encoder
        queries: 2000
        folds: 1
        regression: {phrases: 10000, landmarks: 8192, ridge: 0.5, box_photos: 5000}
    search: {<<: *guards, prior_weight: 0.0, support_weight: 0.0}
  transformer:
    model: {tie_embeddings: false, attention_grid: 8, attention_heads: 4}
    search: *guards
