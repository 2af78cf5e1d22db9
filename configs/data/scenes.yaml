# @package _global_
# Generated shapes. They need no download, and a smaller model learns them in a minute.
defaults:
  - override /encoder: pixels

data:
  name: scenes
  root: null  # null draws them in the cache
  scenes:
    train: 2000
    val: 200
    test: 200
    seed: 0  # apart from the run's seed, so that all runs of a sweep see the same scenes

train:
  epochs: 5
  batch_size: 100
  learning_rate: 0.01

for_models:
  flat, phi_lstm, swell_shrink, transformer:
    model: {width: 96, dropout: 0.1, feature_dropout: 0.1}
  flat, lm, swell_shrink, transformer:
    search: {no_repeat_content_words: false}  # two shapes may both be "small"
  phi_lstm:
    # These are all of the encoder's patches, since a small shape is only two of them wide.
    model: {attention_grid: 12}
    # The captions follow templates, which leave the indicator no doubt.
    search: {keep_function_words: false}
  swell_shrink:
    model:
      region_dropout: 0.0
      swell:
        width: 96
        dropout: 0.1
        feature_dropout: 0.1
        epochs: 4
        batch_size: 16
        learning_rate: 0.005
        proposals: 40
        max_overlap: 0.5
        min_confidence: 0.3
        beam: 1
        folds: 1
    search: {bs: 3, length_exponent: 1.0, support_weight: 0.0}
    with_lm:
      search: {no_repeat_content_words: false}
      train: {epochs: 2, batch_size: 40, learning_rate: 0.002}
