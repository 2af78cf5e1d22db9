# @package _global_
model:
  name: phi_lstm
  width: 256              # K
  max_length: 20          # units in an abbreviated sentence (Table I)
  max_phrase_length: 7    # words in a phrase (Table I)
  dropout: 0.3            # on each LSTM's inputs and outputs
  feature_dropout: 0.2
  label_smoothing: 0.0    # paper: 0
  image_every_step: true  # add a second projection of the image to every input; paper: false
  standardise: true       # by the training features' mean and deviation; paper: false
  prior_bias: true        # start the output bias at the words' log frequencies; paper: false
  refine: false           # phrase refinement (Algorithm 1) before training; paper: true
  refine_epochs: 3        # of the phrase decoder alone, before it refines

search:
  bp: 30                   # the phrase beam
  bs: 20                   # the sentence beam
  threshold_log2: -1.6     # T, on a phrase's mean log₂ probability; null keeps every phrase
  prune_by: mean           # rank hypotheses by their mean log probability, or by the `sum`
  ban_repeated: last_word  # what two phrases of a caption may not share: last_word, phrase, nothing
