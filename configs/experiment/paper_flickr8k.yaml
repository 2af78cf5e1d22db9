# @package _global_
defaults:
  - paper/common
  - override /data: flickr8k
  - override /encoder: vgg16
  - override /chunker: stanza

model:
  width: 256

train:
  batch_size: 300
  epochs: 60
  monitor: loss
  patience: 4
