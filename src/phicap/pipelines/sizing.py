"""Chooses the settings that `auto` stands for, from how much data there is."""

import math
from collections.abc import Sequence

from phicap.pipelines.word_counts import count_words
from phicap.text.tokenizer import Tokenizer
from phicap.utils.limits import MAX_WORDS

USUAL_BATCH = 300
SMALLEST_BATCH = 8
USUAL_EPOCHS = 11
MOST_EPOCHS = 30
# At each of these numbers of captions, a word must be seen once more to enter the vocabulary.
MIN_COUNT_STEPS = (500, 5_000, 10_000, 20_000)
STEPS_PER_EPOCH = 30
IMAGES_FOR_CIDER = 100
USUAL_LENGTH = 24
MOST_SUBWORDS = 768  # With its prompt, a caption must fit GPT-2's 1,024 positions.


def whole_length(captions: Sequence[str], tokenize: Tokenizer | None) -> int:
    """Returns a `model.max_length` that cuts none of the captions.

    A model with its own tokenizer gives no `tokenize`. Each of its tokens holds a byte at least.
    """
    if tokenize:
        longest = count_words(captions, tokenize).longest
        most = MAX_WORDS
    else:
        longest = max((len(text.encode()) for text in captions), default=0)
        most = MOST_SUBWORDS
    return min(max(longest, USUAL_LENGTH), most)


def sized_settings(
    captions: int, val_images: int, length: int = USUAL_LENGTH
) -> dict[str, int | str]:
    """Returns settings for so many training captions. Larger sets than Flickr8k get Flickr8k's."""
    batch = min(max(captions // STEPS_PER_EPOCH, SMALLEST_BATCH), USUAL_BATCH)
    steps = max(1, math.ceil(captions / batch))
    epochs = min(max(round(USUAL_EPOCHS * STEPS_PER_EPOCH / steps), USUAL_EPOCHS), MOST_EPOCHS)
    return {
        "model.max_length": length,
        "text.min_count": 1 + len([size for size in MIN_COUNT_STEPS if captions >= size]),
        "train.batch_size": batch,
        "train.epochs": epochs,
        # CIDEr-D weighs words by their rarity among the images, and so needs many.
        "train.monitor": "cider" if val_images >= IMAGES_FOR_CIDER else "loss",
    }
