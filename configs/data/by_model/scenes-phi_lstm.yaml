# @package _global_
model:
  width: 96
  dropout: 0.1
  feature_dropout: 0.1
  attention_grid: 12  # all of the encoder's patches, since a small shape is only two of them wide

search:
  keep_function_words: false  # the captions follow templates, which leave the indicator no doubt
