# @package _global_
model:
  name: lm
  lm: distilbert/distilgpt2  # a causal language model: its name on the hub, or its folder
  lm_revision: null      # a branch, tag or commit; a run records the one that it took
  lm_checksum: null      # of its weights; a run records it, and accepts no others
  tuning: lora           # `frozen` trains only the prefix, and `whole` every weight
  lora_rank: 16
  lm_learning_rate: 5.0e-5  # with tuning=whole, for the language model's own weights
  whole_softmax: 0.05    # of training's steps; the others skip the tokens that no caption has
  prefix_length: 8       # vectors that stand for the image
  width: 384             # of the layer that makes them of the patches
  attention: true        # each token also attends to the patches, after the last layer
  dropout: 0.1
  attention_grid: 8      # patches a side; a finer map is averaged down to it
  attention_heads: 6
  max_length: 32         # of the language model's tokens in a caption
  phrases: false         # the prompt also holds the image's likeliest noun phrases
  phrase_count: 6        # so many,
  phrase_choices: 1000   # of the training captions' commonest

search:
  bs: 3
  beams_per_batch: 96
  no_repeat_content_words: true  # only words such as "a" and "in" come twice

text:
  min_count: 1  # The language model has its own vocabulary.

train:
  epochs: 3
  batch_size: 40
  learning_rate: 0.001
  monitor: loss
