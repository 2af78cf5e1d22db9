# @package _global_
model: {max_length: auto}
# The guard knows only English, and suits only short captions.
search: {no_repeat_content_words: false}
