"""What a data set holds, without opening a model."""

from typing import Any

from phicap.data.captions import CaptionSet, problem
from phicap.data.sources import DataSettings, load_captions
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import TextSettings, Vocabulary


def training_vocabulary(captions: CaptionSet, text: TextSettings) -> Vocabulary:
    return Vocabulary.count(map(tokenize, captions.captions("train")), text.min_count)


def describe(data: DataSettings, text: TextSettings) -> dict[str, Any]:
    captions = load_captions(data)
    images = [image for split in captions.splits.values() for image in split]
    missing = [str(image.path) for image in images if not image.path.is_file()]
    empty = [split for split, split_images in captions.splits.items() if not split_images]
    return {
        "source": str(captions.source),
        "splits": {
            split: {"images": len(split_images), "captions": len(captions.captions(split))}
            for split, split_images in captions.splits.items()
        },
        "vocabulary": len(training_vocabulary(captions, text).words),
        "problems": [
            *captions.problems,
            *problem("Image files that are missing", missing),
            *problem("Splits without captioned images", empty),
        ],
    }
