# @package _global_
# Two shapes may both be "small".
search: {no_repeat_content_words: false}
