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
from phicap.inputs.split import Split
from phicap.inputs.synthetic import with_synthetic
from phicap.pipelines.config import Config
from phicap.rerankers.consensus import write_consensus
from phicap.utils import ranks

Groups = Sequence[Sequence[str]]
"""Each group holds the captions of one image."""


def text_only(config: Config, captions: CaptionSet) -> Groups:
    if not config.data.text:
        return []
    needs = config.model.needs
    if config.has_text_stage and needs != {"regions"}:
        unknown = " and ".join(sorted(needs - {"regions"}))
        raise PhicapError(f"data.text cannot be used: this model reads {unknown}, which it lacks.")
    return read_text_only(config.data.text, config.data, captions)


def with_text_only(photos: Split, groups: Groups, pairs: list[Pair], config: Config) -> Split:
    """Adds captions without photos to a split of regions. `pairs` are those of `groups`."""
    assert photos.images.regions
    of_photos = photos.images.regions[range(len(photos.images))]
    of_texts = _phrases_of_others(groups, config)
    images = ImageTable(regions=Column.of_objects([*of_photos, *of_texts], list))
    owners = list(range(len(of_photos), len(images)))
    return Split(photos.pairs + pairs, photos.owners + owners, images)


def keep_consensus(path: Path, captions: CaptionSet, photos: ImageTable, groups: Groups) -> None:
    """Stores what consensus needs. Images without a photo get features from their words."""
    own = [image.captions for image in captions.require("train")]
    table = ImageTable(photos.features)
    table = with_synthetic(table, own, groups) if groups else table
    features_MD = table[range(len(table))].features
    ranks.on_first(lambda: write_consensus(path, features_MD, [*own, *groups]))


def _phrases_of_others(groups: Groups, config: Config) -> list[list[Region]]:
    """Returns for each caption the phrases of its image's others, or its own if it is alone.

    Those differ from its own phrases as a photo's regions will. The commonest come first.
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
