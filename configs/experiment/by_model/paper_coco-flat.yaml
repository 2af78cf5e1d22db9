# @package _global_
model: {max_length: 23}
search: {bs: 3, no_repeat_ngram_size: 0, no_repeat_content_words: false}
