# @package _global_
model: {max_length: auto}
