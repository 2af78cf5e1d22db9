"""From captions to a model's training examples (paper, sections V and VI-C)."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from sys import intern
from typing import Any

import torch

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import Chunker
from phicap.chunking.pair import Pair, few_phrases
from phicap.chunking.refinement import Changes, refine
from phicap.data.captions import CaptionedImage
from phicap.devices import memory_set_by
from phicap.models.base import CaptionModel, Refiner, SearchSettings
from phicap.pipelines.config import Config
from phicap.progress import shared_batches
from phicap.text.vocabulary import TextSettings
from phicap.training.examples import Examples
from phicap.training.loop import fit
from phicap.training.stage import Stage
from phicap.vision.rows import Rows

MOST_CUT = 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chunked:
    """A split's captions as pairs, not yet truncated: lengths are counted after refinement."""

    pairs: list[Pair]
    images: list[int]
    """Each pair's place in `features`."""
    features: Rows

    @classmethod
    def of(cls, images: list[CaptionedImage], pairs: list[Pair], features: Rows) -> "Chunked":
        return cls(
            pairs, [row for row, image in enumerate(images) for _ in image.captions], features
        )

    def examples(self, model: CaptionModel[Any]) -> Examples:
        examples = [model.example(pair) for pair in self.pairs]
        by_image = model.batches_by_image or bool(model.settings.grid)
        return Examples(examples, self.images, self.features, by_image)

    @torch.no_grad()
    def refined(self, refiner: Refiner[Any], search: SearchSettings) -> "Chunked":
        def ends(images: Sequence[int]) -> list[list[tuple[str, str]]]:
            # Algorithm 1 reads only a phrase's two ends.
            found = refiner.phrases(self.features[images], search)
            return [list({(phrase[0], phrase[-1]) for phrase in phrases}) for phrases in found]

        refiner.eval()
        images, size = range(len(self.features)), search.images_per_batch
        with memory_set_by("search.beams_per_batch", search.beams_per_batch):
            generated = shared_batches(ends, images, size, "generating phrases", "images")
        owned = zip(self.pairs, self.images, strict=True)
        return replace(self, pairs=[refine(pair, generated[image]) for pair, image in owned])


def caption_pairs(
    texts: list[str], model: CaptionModel[Any], chunker: Chunker | None, text: TextSettings
) -> list[Pair]:
    tokenize = model.vocabulary.tokenize
    if chunker:
        pairs = cached_pairs(chunker, texts)
        for at, each in enumerate(texts):
            if tokenize.name != "alphanumeric" and (tokens := tokenize(each)) != pairs[at].tokens:
                pairs[at] = pairs[at].retokenized(tokens, tokenize.widths(each))
    else:
        pairs = [Pair.from_spans(list(map(intern, tokenize(each)))) for each in texts]
    if text.rare_words == "drop":
        return [pair.keeping(model.vocabulary.__contains__) for pair in pairs]
    return pairs


def warn_of_unusual(pairs: list[Pair], model: CaptionModel[Any]) -> None:
    if model.reads_phrases and (warning := few_phrases(pairs)):
        log.warning("%s.", warning)
    longest = getattr(model.settings, "max_length", math.inf)
    if (cut := sum(len(pair.units) > longest for pair in pairs) / len(pairs)) > MOST_CUT:
        log.warning(
            "%.0f%% of the captions lose their end at model.max_length=%d.", 100 * cut, longest
        )


def refinement_stage(
    model: CaptionModel[Any],
    refiner: Refiner[Any],
    train: Chunked,
    val: Chunked,
    config: Config,
    stage: Stage,
) -> tuple[Chunked, Chunked, dict[str, int]]:
    """Returns both splits refined, and how many of the training phrases changed.

    The validation pairs are refined too, so that their loss measures what is trained.
    """
    log.info("Refinement: training the phrase decoder alone.")
    settings = config.train.model_copy(update={"epochs": refiner.epochs})
    fit(
        refiner,
        train.examples(model),
        val.examples(model),
        None,
        settings,
        stage.curves.log_epoch,
        stage,
    )
    started = time.monotonic()
    refined = train.refined(refiner, config.search)
    changes = Changes.between(train.pairs, refined.pairs)
    log.info(
        "Refinement trimmed %d of %d phrases, and put %d back into their sentences (%.0f s).",
        *(changes.trimmed, changes.phrases, changes.restored, time.monotonic() - started),
    )
    return refined, val.refined(refiner, config.search), asdict(changes)
