# @package _global_
model: {max_length: 23}
search: {bs: 3}
