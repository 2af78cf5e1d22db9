# @package _global_
model: {max_length: 20, max_phrase_length: 7, refine: true, refine_epochs: 8}
search: {bp: 30, bs: 20, threshold_log2: -1.6, ban_repeated: nothing, keep_function_words: false}
