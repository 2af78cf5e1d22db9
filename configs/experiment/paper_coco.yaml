# @package _global_
defaults:
  - paper/common
  - override /data: coco
  - override /encoder: vgg16
  - override /chunker: corenlp

model:
  width: 512

train:
  batch_size: 700

for_models:
  phi_lstm:
    model: {max_length: 18, max_phrase_length: 7, refine: true}
    search:
      bp: 30
      bs: 20
      threshold_log2: -1.5
      ban_repeated: nothing
      keep_function_words: false
  flat:
    model: {max_length: 23}
    search: {bs: 3, no_repeat_ngram_size: 0, no_repeat_content_words: false}
