# @package _global_
model: {max_length: 24}
search: {bs: 3}
