# @package _global_
model: {attention: true}
