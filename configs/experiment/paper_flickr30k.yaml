# @package _global_
defaults:
  - paper/common
  - override /data: flickr30k
  - override /encoder: vgg16
  - override /chunker: corenlp

model:
  width: 512

train:
  batch_size: 500

for_models:
  phi_lstm:
    model: {max_length: 30, max_phrase_length: 7, refine: true}
    search:
      bp: 30
      bs: 20
      threshold_log2: -1.6
      ban_repeated: nothing
      keep_function_words: false
  flat:
    model: {max_length: 36}
    search: {bs: 3, no_repeat_ngram_size: 0, no_repeat_content_words: false}
