# @package _global_
model: {max_length: 36}
search: {bs: 3}
