# @package _global_
model:
  name: flat
  width: 256              # K
  max_length: 24          # words in a caption (Table I)
  dropout: 0.3            # on the LSTM's inputs and outputs
  image_every_step: true  # add a second projection of the image to every input; paper: false
  prior_bias: true        # start the output bias at the words' log frequencies; not in the paper
  label_smoothing: 0.0
  tie_embeddings: false   # a word's embedding is its row of the output layer
  attention: false        # over the encoder's patches, which are extracted from the photos
  attention_grid: 8       # patches a side; a finer map is averaged down to it
  attention_heads: 4

search:
  bs: 8                 # the beam: the paper's b, which is 3 or 20
  no_repeat_ngram_size: 0         # no run of so many words comes twice; 0, the paper's, allows all
  no_repeat_content_words: true   # only words such as "a" and "in" come twice; paper: false
