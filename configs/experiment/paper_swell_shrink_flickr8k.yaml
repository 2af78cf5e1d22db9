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
  swell:
    width: 256
    max_length: 8
    proposals: 100
    max_overlap: 0.7
    folds: 2

train:
  epochs: 16
  learning_rate: 0.004
  halve_every: 4
  monitor: loss
