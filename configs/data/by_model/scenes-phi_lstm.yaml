# @package _global_
model:
  attention_grid: 12  # all of the encoder's patches, since a small shape is only two of them wide

search:
  keep_function_words: false  # the captions follow templates, which leave the indicator no doubt
