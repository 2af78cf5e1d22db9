"""The phrases of captions, from which swells learn where no regions are annotated."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import ChunkerSettings, load_chunker, require_training_language
from phicap.chunking.pair import Pair, few_phrases
from phicap.data.regions import WHOLE_IMAGE, Region
from phicap.inputs.source import InputSetup

log = logging.getLogger(__name__)


def chunked_groups(
    groups: Sequence[Sequence[str]], settings: ChunkerSettings, setup: InputSetup
) -> list[list[Pair]]:
    """Returns each image's captions, cut into phrases."""
    texts = list(chain.from_iterable(groups))
    chunker = load_chunker(settings, setup.encoder().device)
    require_training_language(chunker, texts, setup.data)
    chunked = cached_pairs(chunker, texts)
    if warning := few_phrases(chunked):
        log.warning("%s.", warning)
    pairs = iter(chunked)
    return [list(islice(pairs, len(group))) for group in groups]


def phrases_of_others(pairs: Sequence[Pair]) -> list[list[Region]]:
    """Returns for each of an image's captions the others' phrases, or its own if it is alone.

    Those differ from its own phrases as a photo's regions will. The commonest come first.
    """
    together = Counter(chain.from_iterable(pair.phrases for pair in pairs))
    found = []
    for pair in pairs:
        phrases = together - Counter(pair.phrases) if len(pairs) > 1 else together
        found.append([Region(text, WHOLE_IMAGE) for text, _ in phrases.most_common()])
    return found
