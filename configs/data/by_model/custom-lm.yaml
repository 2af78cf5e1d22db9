# @package _global_
# The guard knows only English, and suits only short captions.
search: {no_repeat_content_words: false}
