# @package _global_
model:
  name: transformer
  width: 256
  layers: 2
  max_length: 24        # words in a caption
  dropout: 0.2
  label_smoothing: 0.1
  tie_embeddings: false # a word's embedding is its row of the output layer
  attention_grid: 8     # patches a side; a finer map is averaged down to it
  attention_heads: 4

search:
  no_repeat_ngram_size: 0         # no run of so many words comes twice; 0, the paper's, allows all
  no_repeat_content_words: true   # only words such as "a" and "in" come twice; paper: false

train:
  learning_rate: 0.002
