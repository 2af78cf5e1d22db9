# @package _global_
model:
  name: swell_shrink
  width: 256              # paper: 512
  max_length: 24          # words in a caption
  k: 30                   # how many regions are read, the most salient ones
  order: salient_first    # Table 3: also adjacent_first, inverse_ before either, and random
  region_encoder: mean    # what makes a phrase's vector of its words; paper: bilstm
  summarizer: mean        # Table 2: also lstm (one way), conv, and the paper's bilstm
  # The shortcut lets every phrase count from the start of a recurrent summarizer's training.
  shortcut: true          # add the mean of the phrases' vectors to the summary; paper: false
  attention: true         # the generator attends to the phrases and copies words; paper: false
  tie_embeddings: true    # the output layer shares the words' vectors; paper: false
  label_smoothing: 0.1    # paper: 0
  arrangement: transformation_first  # Table 4: summary_first reads regions' vectors, not phrases
  dropout: 0.3            # on the generator's inputs and outputs
  feature_dropout: 0.1    # on the summary
  unseen_regions: true    # train on a photo's regions as the swell would give them if it were new
  region_dropout: 0.1     # in training, the share of regions that are left out; paper: 0
  region_swap: 0.0        # and of those that are replaced by another image's
  # Sub-captions and typed phrases are short lists, which the shrink must have met in training.
  short_lists: 0.1        # the share of training images that keep only a few regions; paper: 0
  image_every_step: true  # add a second projection of the summary to every input; paper: false
  standardise: true       # bring phrase vectors and summaries to mean 0, deviation 1; paper: false
  prior_bias: true        # start the output bias at the words' log frequencies; paper: false

  # With `lm`, a pretrained language model takes the place of the LSTM: see docs/pretrained.md.
  lm: null                # a T5 or a causal language model: its name on the hub, or its folder
  lm_revision: null       # a branch, tag or commit; a run records the one that it took
  lm_checksum: null       # of its weights; a run records it, and accepts no others
  tuning: lora            # `lora` trains adapters in the frozen model, and `whole` every weight
  lora_rank: 16
  lm_learning_rate: 3.0e-4  # with tuning=whole, for the language model's own weights
  whole_softmax: 0.05     # of training's steps; the others skip the tokens that no caption has
  noun_swap: 0.0          # the share of training images in which a random noun replaces one

  swell:
    name: auto            # regression, dense_captioner, detector or a plug-in; see docs/swell-shrink.md
    reuse: null           # a finished run whose swell is taken, with all the settings below
    labels: auto          # annotated regions where there are any; `captions` aligns even then
    max_length: 8         # words in a phrase
    max_regions: 40       # phrases that it gives of a photo

    regression:
      phrases: 10000      # how many of the captions' commonest phrases it chooses from
      landmarks: 8192     # training photos with which a new photo is compared
      ridge: 0.5
      box_photos: 5000    # photos from which it learns boxes; with 0, each box is the whole image

    # These keys are for the dense captioner, and for the aligner, which finds a phrase's box.
    width: 256
    feature_dropout: 0.2  # on the pooled feature map
    batch_size: 24        # images
    learning_rate: 0.003
    align:
      epochs: 3
      verbs: true         # in the dense captioner's labels, a noun phrase takes its verb along
      resemblance: 0.4    # the cosine from which a patch joins a box

    # These are for the dense captioner.
    dropout: 0.3
    image_every_step: true
    prior_bias: true
    epochs: 4
    folds: 2              # above 1, the shrink trains on regions from swells that saw other photos
    proposals: 100        # boxes that are looked at in an image
    max_overlap: 0.7      # the IoU above which non-maximum suppression drops a box
    min_confidence: 0.0   # the detector has this and `beam` too
    beam: 5
    distinct: true        # boxes that overlap never share a phrase

    queries: 2000         # how many of the captions' phrases the detector looks for

search:
  bs: 20                  # paper: 2
  support_weight: 0.12    # of the cost of words that no confident phrase holds; paper: 0
  length_exponent: 0.7    # it counts only where support_weight is 0; paper: 1
  prior_weight: 0.0       # towards common words: the output bias counts 1 + this
  no_repeat_ngram_size: 0         # no run of so many words comes twice; 0, the paper's, allows all
  no_repeat_content_words: true   # only words such as "a" and "in" come twice; paper: false

train:
  epochs: 10
  batch_size: 150
  weight_decay: 0.3
  monitor: loss

with_lm:  # These defaults take the place of the LSTM's if `model.lm` is set.
  model:
    max_length: 40        # of the language model's tokens in a caption
    k: 10
    label_smoothing: 0.0
    short_lists: 0.2
    noun_swap: 0.2
  search:
    bs: 3
    support_weight: 0.0
    beams_per_batch: 96
  train:
    epochs: 3
    batch_size: 40
    learning_rate: 0.002
    weight_decay: 0.01
    monitor: loss
  text_stage:
    epochs: 1
    batch_size: 40
    learning_rate: 0.002
