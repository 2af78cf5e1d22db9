# @package _global_
defaults:
  - paper/common
  - override /data: coco
  - override /encoder: vgg16
  - override /chunker: stanza

model:
  width: 512

train:
  batch_size: 700
