"""The settings that `auto` stands for. They follow from how much data there is."""

import math
from collections.abc import Sequence

from phicap.text.tokenizer import Tokenizer
from phicap.utils.limits import MAX_WORDS

USUAL_BATCH, SMALLEST_BATCH, USUAL_EPOCHS, MOST_EPOCHS = 300, 8, 11, 30
STEPS_PER_EPOCH = 30
IMAGES_FOR_CIDER = 100
USUAL_LENGTH = 24
MOST_SUBWORDS = 768  # With its prompt, a caption must fit GPT-2's 1,024 positions.


def whole_length(captions: Sequence[str], tokenize: Tokenizer | None) -> int:
    """Returns a `model.max_length` that cuts none of the captions.

    A model with its own tokenizer gives no `tokenize`. Each of its tokens holds a byte at least.
    """
    if tokenize:
        longest, most = max(map(len, map(tokenize, captions)), default=0), MAX_WORDS
    else:
        longest, most = max((len(text.encode()) for text in captions), default=0), MOST_SUBWORDS
    return min(max(longest, USUAL_LENGTH), most)


def sized_settings(
    captions: int, val_images: int, length: int = USUAL_LENGTH
) -> dict[str, int | str]:
    """For so many training captions. From Flickr8k's size on, they are its defaults."""
    batch = min(max(captions // STEPS_PER_EPOCH, SMALLEST_BATCH), USUAL_BATCH)
    steps = max(1, math.ceil(captions / batch))
    epochs = min(max(round(USUAL_EPOCHS * STEPS_PER_EPOCH / steps), USUAL_EPOCHS), MOST_EPOCHS)
    return {
        "model.max_length": length,
        "text.min_count": 1 + sum(captions >= size for size in (500, 5_000, 10_000, 20_000)),
        "train.batch_size": batch,
        "train.epochs": epochs,
        # CIDEr-D weighs words by their rarity among the images, and so needs many.
        "train.monitor": "cider" if val_images >= IMAGES_FOR_CIDER else "loss",
    }
