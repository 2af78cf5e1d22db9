"""BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE, as pycocoevalcap computes them, times 100."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import chain, zip_longest
from typing import Protocol

import numpy as np

from phicap import __version__
from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.diversity import distinct_ngrams, mutual_bleu_counts
from phicap.metrics.meteor import meteor_counts
from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.plugin import Metric
from phicap.metrics.rouge import rouge_l
from phicap.metrics.spice import spice_scores
from phicap.metrics.statistics import Array, Overlaps, Statistics, weighted_mean
from phicap.metrics.tokenizers import TOKENIZERS, unfit
from phicap.utils.java import JavaError
from phicap.utils.views import sample_of

IMAGES_LOOKED_AT = 5000

log = logging.getLogger(__name__)


Texts = Sequence[Sequence[str]]
"""Several texts for each image, such as its references."""


class ImageMetric(Protocol):
    """A metric that knows more of the images than their references, such as their pixels."""

    signature: str

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]: ...


class Scorer:
    """Scores one caption for each image against the same references, which are counted once.

    Where no image has references, only the `image_metrics` are scored.
    """

    def __init__(
        self,
        references: Texts,
        tokenizer: str = "ptb",
        added: Mapping[str, Metric] | None = None,
        image_metrics: Sequence[ImageMetric] = (),
    ) -> None:
        self._added = added or {}
        self._as_written = references
        self._image_metrics = image_metrics
        self.tokenizer = tokenizer
        self._tokenize = TOKENIZERS[tokenizer]
        self.references = [list(map(self._tokenize, texts)) for texts in references]
        if any(references) and not any(map(any, self.references)):
            raise PhicapError("The reference captions have no words to score against.")
        warning = unfit(tokenizer, [*chain(*sample_of(references, IMAGES_LOOKED_AT))])
        if warning:
            log.warning("%s.", warning)

    @cached_property
    def _ngrams(self) -> ReferenceNgrams:
        return ReferenceNgrams(self.references)

    def cider(self, captions: Sequence[str]) -> float:
        """Returns the captions' mean CIDEr-D, times 100."""
        return 100 * float(self.each_cider(captions).mean())

    def each_cider(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Array:
        """Returns each caption's CIDEr-D, not times 100.

        `images` gives each caption's image. Without it, there must be one caption for each image.
        """
        return self._ngrams.overlap(list(map(self._tokenize, captions)), images).cider

    def scores(
        self,
        captions: Sequence[str],
        spice: bool = False,
        meteor: bool = True,
        alternatives: Texts = (),
    ) -> dict[str, float | None]:
        """Returns the scores by name. METEOR or SPICE is None if it fails, and the log says why."""
        scores = self.statistics([captions], meteor, spice, [alternatives])[0].scores()
        if spice:
            for name in SPICE_SCORES:
                scores.setdefault(name, None)
        return scores

    def statistics(
        self,
        systems: Sequence[Sequence[str]],
        meteor: bool = True,
        spice: bool = False,
        alternatives: Sequence[Texts] = (),
    ) -> list[Statistics]:
        """Returns the statistics of each system, which is one caption for each image.

        The systems are scored together, so that Java starts once. `alternatives` holds each
        system's further captions of each image, from which diversity is scored.
        """
        statistics = []
        overlaps = self._overlaps(systems, meteor, spice) if any(self.references) else ()
        for captions, overlap, others in zip_longest(systems, overlaps, alternatives):
            ratios: dict[str, Array] = {}
            for metric in self._image_metrics:
                ratios |= metric.ratios(captions, self._as_written)
            mutual_bleu = None
            if others and any(others):
                caption_sets = []
                for first, rest in zip(captions, others, strict=True):
                    caption_sets.append([self._tokenize(text) for text in (first, *rest)])
                ratios |= distinct_ngrams(caption_sets)
                mutual_bleu = mutual_bleu_counts(caption_sets)
            added = {name: self._added_scores(name, captions) for name in self._added}
            statistics.append(Statistics(len(captions), overlap, ratios, mutual_bleu, added))
        return statistics

    def human(self, meteor: bool = True, spice: bool = False) -> Statistics:
        """Returns the statistics of the references, each scored against its image's others.

        An image gets the mean over its own references.
        """
        counts = np.array([len(texts) for texts in self._as_written])
        few = np.count_nonzero(counts < 2)
        if few:
            raise PhicapError(f"A human row needs two references an image, and {few:,} have fewer.")
        # Each turn holds out one reference of every image. An image with fewer starts over.
        turns = np.arange(counts.max())[:, None] % counts
        parts = []
        for held_out in turns:
            both = list(zip(self._as_written, held_out, strict=True))
            others = [[*texts[:at], *texts[at + 1 :]] for texts, at in both]
            scorer = Scorer(others, self.tokenizer, self._added, self._image_metrics)
            parts += scorer.statistics([[texts[at] for texts, at in both]], meteor, spice)
        # A reference that was held out twice counts half each time.
        times_held_out = (turns[:, None] == turns).sum(axis=1)
        mean: Statistics = weighted_mean(parts, 1 / (times_held_out * counts))
        return mean

    def signature(self, split: str, standard_split: bool = True) -> str:
        """Returns a line with all that must agree for two scores to be comparable."""
        counts = [len(texts) for texts in self.references]
        spread = "-".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"phicap:{__version__}|pycocoevalcap:{version('pycocoevalcap')}"
            f"|tokenizer:{self.tokenizer}|split:{split}|images:{len(counts)}|references:{spread}"
            + "".join(f"|{metric.signature}" for metric in self._image_metrics)
            + ("" if standard_split else "|standard_split:no")
        )

    def _overlaps(
        self, systems: Sequence[Sequence[str]], meteor: bool, spice: bool
    ) -> Iterator[Overlaps]:
        """Yields how much each system's captions overlap with the references."""
        tokenized = [list(map(self._tokenize, captions)) for captions in systems]
        counts = self._in_java("METEOR", meteor_counts, tokenized) if meteor else None
        tuples = self._in_java("SPICE", spice_scores, tokenized) if spice else None
        for system, captions in enumerate(tokenized):
            overlap = self._ngrams.overlap(captions)
            yield Overlaps(
                bleu=overlap.bleu,
                meteor=None if counts is None else counts[system],
                rouge_l=np.array(list(map(rouge_l, captions, self.references))),
                cider=overlap.cider,
                spice=None if tuples is None else tuples[system],
            )

    def _added_scores(self, name: str, captions: Sequence[str]) -> Array:
        """Returns a plug-in metric's number for each image, after checking them."""
        scores = np.asarray(self._added[name].score(captions, self._as_written), float)
        if scores.shape != (len(captions),) or not np.isfinite(scores).all():
            raise PhicapError(f"The metric {name} must give one finite number for each image.")
        return scores

    def _in_java(
        self,
        name: str,
        metric: Callable[[list[str], list[list[str]]], Array],
        systems: list[list[str]],
    ) -> list[Array] | None:
        """Runs a Java metric once for all systems, and returns each system's rows.

        If it cannot run, this logs why and returns None.
        """
        captions = [caption for system in systems for caption in system]
        try:
            return np.split(metric(captions, self.references * len(systems)), len(systems))
        except (JavaError, OSError) as error:
            log.warning("%s was not computed: %s.", name, error)
            return None
