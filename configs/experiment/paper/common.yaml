# @package _global_
# Section VI-C. The paper gives no epochs, dropout rate or λ: those are phicap's choices.
text:
  rare_words: drop
  tokenizer: alphanumeric

model:
  image_every_step: false
  standardise: false
  prior_bias: false

search:
  length_exponent: 1.0

train:
  optimizer: rmsprop
  learning_rate: 0.001
  schedule: constant
  weight_decay: 1.0e-8
  epochs: 40
