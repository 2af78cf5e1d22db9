# @package _global_
defaults:
  - paper/common
  - override /data: flickr8k
  - override /encoder: vgg16
  - override /chunker: corenlp

model:
  width: 256

train:
  batch_size: 300
  epochs: 60
  monitor: loss
  patience: 4

for_models:
  phi_lstm:
    model: {max_length: 20, max_phrase_length: 7, refine: true, refine_epochs: 8}
    search:
      bp: 30
      bs: 20
      threshold_log2: -1.6
      ban_repeated: nothing
      keep_function_words: false
  flat:
    model: {max_length: 24}
    search: {bs: 3, no_repeat_ngram_size: 0, no_repeat_content_words: false}
