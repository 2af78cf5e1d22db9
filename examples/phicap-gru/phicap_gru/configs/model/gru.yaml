# @package _global_
model:
  name: gru
  width: 256
  max_length: 24  # words in a caption
  dropout: 0.3

search:
  no_repeat_ngram_size: 0
  no_repeat_content_words: false
