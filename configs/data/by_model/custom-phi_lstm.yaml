# @package _global_
model: {max_length: auto}
# A phrase that ends in such a word, as "the top" does, is never cut to that word.
search: {keep_function_words: unless_in_phrase}
