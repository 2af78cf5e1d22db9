# @package _global_
# The paper's method on Flickr8k, with Flickr30k Entities in place of Visual Genome.
# The data are a twentieth of the paper's, so the networks are narrower and learn more quickly.
defaults:
  - paper_swell_shrink
  - override /data: flickr8k

data:
  regions: data/flickr30k_entities

model:
  width: 128
  # Without these three departures, the shrink still ignores most of its summary after 16 epochs.
  image_every_step: true
  standardise: true
  prior_bias: true
  # The swell describes its training photos too well. Dropping and swapping their regions mends
  # that better than `swell.folds=2` does: see docs/results.md.
  region_dropout: 0.2
  region_swap: 0.1
  swell:
    width: 192
    epochs: 8
    image_every_step: true
    max_length: 8
    # Entities has about six boxes a photo, so each thing gets several boxes and several phrases.
    beam: 5
    distinct: true
    proposals: 100
    max_overlap: 0.7

train:
  epochs: 24
  patience: null
  learning_rate: 0.004
  schedule: one_cycle
  monitor: loss
