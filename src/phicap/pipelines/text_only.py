"""Adding the captions of `data.text` to the photos', for the text stage and for consensus."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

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
from phicap.utils.views import chained, evenly

Groups = Sequence[Sequence[str]]
"""Each group holds the captions of one image."""
MOST_CONSENSUS_PHOTOS = 120_000  # That is all of COCO, and takes about 4 GB.

log = logging.getLogger(__name__)


def text_only(config: Config, captions: CaptionSet) -> Groups:
    if not config.data.text:
        return []
    needs = config.model.needs
    if config.has_text_stage and needs != {"regions"}:
        unknown = " and ".join(sorted(needs - {"regions"}))
        raise PhicapError(f"data.text cannot be used: this model reads {unknown}, which it lacks.")
    return read_text_only(config.data.text, config.data, captions)


def with_text_only(photos: Split, of_texts: TextRegions, pairs: Sequence[Pair]) -> Split:
    """Adds captions without photos, which are `pairs`, to a split of regions."""
    assert photos.images.regions
    regions = Column.joined(photos.images.regions, of_texts.regions)
    owners = np.append(photos.owners, len(photos.images) + np.array(of_texts.owners))
    both = chained(photos.pairs, pairs)
    return Split(both, owners.astype(np.int32), ImageTable(regions=regions))


def keep_consensus(path: Path, captions: CaptionSet, photos: ImageTable, groups: Groups) -> None:
    """Stores what consensus needs. Images without a photo get features from their words."""
    references = captions.require("train").references
    chosen = evenly(len(references), MOST_CONSENSUS_PHOTOS)
    if len(chosen) < len(references):
        log.info("Consensus draws on %d of the %d training photos.", len(chosen), len(references))
    own = [references[place] for place in chosen]
    assert photos.features
    table = ImageTable(replace(photos.features, rows=photos.features.rows[chosen]))
    table = with_synthetic(table, own, groups) if groups else table
    features_MD = table[range(len(table))].features
    ranks.on_first(lambda: write_consensus(path, features_MD, [*own, *groups]))
