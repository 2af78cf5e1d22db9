"""Adding the captions of `data.text` to the photos', for the text stage and for consensus."""

from collections.abc import Sequence
from pathlib import Path

from phicap.chunking.pair import Pair
from phicap.data.captions import CaptionSet
from phicap.data.text_only import read_text_only
from phicap.errors import PhicapError
from phicap.inputs.batch import Column, ImageTable
from phicap.inputs.split import Split
from phicap.inputs.synthetic import with_synthetic
from phicap.pipelines.config import Config
from phicap.rerankers.consensus import write_consensus
from phicap.runs.trained_source import TextRegions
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


def with_text_only(photos: Split, of_texts: TextRegions, pairs: list[Pair]) -> Split:
    """Adds captions without photos, which are `pairs`, to a split of regions."""
    assert photos.images.regions
    regions = Column.joined(photos.images.regions, of_texts.regions)
    owners = [len(photos.images) + owner for owner in of_texts.owners]
    return Split(photos.pairs + pairs, photos.owners + owners, ImageTable(regions=regions))


def keep_consensus(path: Path, captions: CaptionSet, photos: ImageTable, groups: Groups) -> None:
    """Stores what consensus needs. Images without a photo get features from their words."""
    own = [image.captions for image in captions.require("train")]
    table = ImageTable(photos.features)
    table = with_synthetic(table, own, groups) if groups else table
    features_MD = table[range(len(table))].features
    ranks.on_first(lambda: write_consensus(path, features_MD, [*own, *groups]))
