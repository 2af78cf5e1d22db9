# @package _global_
# Your own captions and photos: see docs/own-data.md. `auto` follows from how many there are.
data:
  name: custom

text:
  min_count: auto

train:
  epochs: auto
  batch_size: auto
  monitor: auto

for_models:
  flat, lm, phi_lstm, swell_shrink, transformer:
    model: {max_length: auto}
  flat, lm, swell_shrink, transformer:
    # The guard knows only English, and suits only short captions.
    search: {no_repeat_content_words: false}
  swell_shrink:
    with_lm:
      search: {no_repeat_content_words: false}
      train: {epochs: 3, batch_size: 40}  # `auto` would choose those of a model that starts afresh
  phi_lstm:
    # A phrase that ends in a function word, as "the top" does, is never cut to that word.
    search: {keep_function_words: unless_in_phrase}
