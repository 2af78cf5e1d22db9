# @package _global_
# Your own captions and photos: see docs/own-data.md. `auto` follows from how many there are.
data:
  name: custom

text:
  min_count: auto

train:
  epochs: auto
  batch_size: auto
  monitor: auto
