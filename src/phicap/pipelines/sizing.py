"""The settings that `auto` stands for. They follow from how much data there is."""

import math

USUAL_BATCH, SMALLEST_BATCH, USUAL_EPOCHS, MOST_EPOCHS = 300, 8, 11, 30
STEPS_PER_EPOCH = 30
IMAGES_FOR_CIDER = 100


def sized_settings(captions: int, val_images: int) -> dict[str, int | str]:
    """For so many training captions. From Flickr8k's size on, they are its defaults."""
    batch = min(max(captions // STEPS_PER_EPOCH, SMALLEST_BATCH), USUAL_BATCH)
    steps = max(1, math.ceil(captions / batch))
    epochs = min(max(round(USUAL_EPOCHS * STEPS_PER_EPOCH / steps), USUAL_EPOCHS), MOST_EPOCHS)
    return {
        "text.min_count": 1 + sum(captions >= size for size in (500, 5_000, 10_000, 20_000)),
        "train.batch_size": batch,
        "train.epochs": epochs,
        # CIDEr-D weighs words by their rarity among the images, and so needs many.
        "train.monitor": "cider" if val_images >= IMAGES_FOR_CIDER else "loss",
    }
