# @package _global_
model: {width: 96, dropout: 0.1, feature_dropout: 0.1}

# Two shapes may both be "small".
search: {no_repeat_content_words: false}
