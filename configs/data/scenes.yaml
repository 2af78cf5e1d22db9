# @package _global_
# Generated shapes. They need no download, and a smaller model learns them in a minute.
defaults:
  - override /encoder: pixels

data:
  name: scenes
  root: null  # null draws them in the cache
  scenes:
    train: 2000
    val: 200
    test: 200
    seed: 0  # apart from the run's seed, so that all runs of a sweep see the same scenes

train:
  epochs: 5
  batch_size: 100
  learning_rate: 0.01
