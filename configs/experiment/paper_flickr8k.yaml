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
  # The paper does not state the next four, nor `epsilon`, `prior_bias` and `refine_epochs`. Each
  # model has the values of its best converged trial on the validation split (docs/results.md).
  weight_decay: 3.0e-5
  epochs: 60
  monitor: loss
  patience: 4

for_models:
  phi_lstm:
    model: {max_length: 20, max_phrase_length: 7, refine: true, refine_epochs: 8, prior_bias: true}
    train: {epsilon: 1.0e-4}
    search:
      bp: 30
      bs: 20
      threshold_log2: -1.6
      ban_repeated: nothing
      keep_function_words: false
  flat:
    model: {max_length: 24}
    search: {bs: 3, no_repeat_ngram_size: 0, no_repeat_content_words: false}
