"""Adding the captions of `data.text` to the photos', for the text stage and for consensus."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker
from phicap.chunking.pair import Pair
from phicap.data.captions import CaptionSet
from phicap.data.regions import Region
from phicap.data.text_only import read_text_only
from phicap.errors import PhicapError
from phicap.inputs.batch import Column, ImageTable
from phicap.inputs.synthetic import with_synthetic
from phicap.models.consensus import write_consensus
from phicap.pipelines.config import Config
from phicap.training.examples import Split
from phicap.utils import ranks

Groups = Sequence[Sequence[str]]
"""Each image's captions."""


def text_only(config: Config, captions: CaptionSet) -> Groups:
    if not config.data.text:
        return []
    needs = config.model.needs
    if not (needs <= {"features", "patches"} or needs == {"regions"}):
        unknown = " and ".join(sorted(needs - {"features", "patches", "regions"})) or "regions"
        raise PhicapError(f"data.text cannot be used: this model reads {unknown}, which it lacks.")
    return read_text_only(config.data.text, config.data, captions)


def with_text_only(
    photos: Split, captions: CaptionSet, groups: Groups, pairs: list[Pair], config: Config
) -> Split:
    """`pairs` are those of the captions in `groups`."""
    first = len(photos.images)
    if regions := photos.images.regions:
        own = _phrases_of_others(groups, config)
        images = ImageTable(regions=Column.of_objects([*regions[range(first)], *own], list))
        owners = list(range(first, len(images)))
    else:
        images = with_synthetic(
            photos.images, [x.captions for x in captions.require("train")], groups
        )
        owners = [row for row, group in enumerate(groups, first) for _ in group]
    return Split(photos.pairs + pairs, photos.owners + owners, images)


def keep_consensus(path: Path, captions: CaptionSet, photos: ImageTable, groups: Groups) -> None:
    """Images without a photo count too, with their synthetic features."""
    own, table = [x.captions for x in captions.require("train")], ImageTable(photos.features)
    table = with_synthetic(table, own, groups) if groups else table
    features_MD = table[range(len(table))].features
    ranks.on_first(lambda: write_consensus(path, features_MD, [*own, *groups]))


def _phrases_of_others(groups: Groups, config: Config) -> list[list[Region]]:
    """For each caption, the phrases of its image's other captions, or its own if it is alone.

    Those differ from its own as a swell's will. The phrases that most of them have come first.
    """
    chunker = load_chunker(config.chunker, config.device)
    pairs = cached_pairs(chunker, [text for group in groups for text in group])
    found = []
    for start, end in pairwise(accumulate(map(len, groups), initial=0)):
        together = Counter(phrase for pair in pairs[start:end] for phrase in pair.phrases)
        for pair in pairs[start:end]:
            phrases = together - Counter(pair.phrases) if end - start > 1 else together
            found.append([Region(text, (0, 0, 1, 1)) for text, _ in phrases.most_common()])
    return found
