# @package _global_
model:
  name: phi_lstm
  width: 256              # K
  max_length: 20          # units in an abbreviated sentence (Table I)
  max_phrase_length: null # words in a phrase, of which null allows max_length; paper: 7
  dropout: 0.3            # on each LSTM's inputs and outputs
  image_every_step: true  # add a second projection of the image to every input; paper: false
  prior_bias: true        # start the output bias at the words' log frequencies; not in the paper
  label_smoothing: 0.0
  tie_embeddings: false   # a word's embedding is its row of the output layer
  attention: false        # over the encoder's patches, which are extracted from the photos
  attention_grid: 8       # patches a side; a finer map is averaged down to it
  attention_heads: 4
  grounding: 0.5          # with attention: the weight of the loss that teaches phrases their places
  word_indicator: false   # the phrase indicator also sees the next word, and gives a probability
  kappa: balanced         # κ of Eq. 13: phrase and word steps weigh the same in all, or `one`
  refine: false           # phrase refinement (Algorithm 1) before training; paper: true
  refine_epochs: 3        # of the phrase decoder alone, before it refines

search:
  bp: 20                   # the phrase beam; paper: 30
  bs: 8                    # the sentence beam; paper: 20
  threshold_log2: -1.6     # T, on a phrase's mean log₂ probability; null keeps every phrase
  length_exponent: 1.1     # the beam's winner has the best log probability / M^this; paper: 1
  ban_repeated: entity     # what a caption may not repeat: also noun, last_word, phrase; paper: nothing
  keep_function_words: true  # where a phrase is indicated, keep words such as "front"; paper: false
  keep_bare_words: false   # there, keep every word that ends no candidate
