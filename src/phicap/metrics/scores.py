"""BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE, as pycocoevalcap computes them, times 100."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import zip_longest
from typing import Protocol

import numpy as np

from phicap import __version__
from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.diversity import distinct_ngrams, mutual_bleu_counts
from phicap.metrics.java import MetricError
from phicap.metrics.meteor import meteor_counts
from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.plugin import Metric
from phicap.metrics.rouge import rouge_l
from phicap.metrics.spice import spice_scores
from phicap.metrics.statistics import Array, Overlaps, Statistics, weighted_mean
from phicap.metrics.tokenizers import TOKENIZERS, unfit

log = logging.getLogger(__name__)


Texts = Sequence[Sequence[str]]
"""Several for each image."""


class ImageMetric(Protocol):
    """Scores that know more of the images than their references."""

    signature: str

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]: ...


class Scorer:
    """Scores one caption for each image against the same references, which are counted once.

    Where no image has any, only the `image_metrics` are scored.
    """

    def __init__(
        self,
        references: Texts,
        tokenizer: str = "ptb",
        added: Mapping[str, Metric] | None = None,
        image_metrics: Sequence[ImageMetric] = (),
    ) -> None:
        self._added, self._as_written, self._image_metrics = added or {}, references, image_metrics
        self.tokenizer, self._tokenize = tokenizer, TOKENIZERS[tokenizer]
        self.references = [list(map(self._tokenize, texts)) for texts in references]
        if any(references) and not any(map(any, self.references)):
            raise PhicapError("The reference captions have no words to score against.")
        if warning := unfit(tokenizer, [text for texts in references for text in texts]):
            log.warning("%s.", warning)

    @cached_property
    def _ngrams(self) -> ReferenceNgrams:
        return ReferenceNgrams(self.references)

    def cider(self, captions: Sequence[str]) -> float:
        return 100 * float(self.each_cider(captions).mean())

    def each_cider(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Array:
        """Not times 100. `images` gives each caption's image, where they are not one each."""
        return self._ngrams.overlap(list(map(self._tokenize, captions)), images).cider

    def scores(
        self,
        captions: Sequence[str],
        spice: bool = False,
        meteor: bool = True,
        alternatives: Texts = (),
    ) -> dict[str, float | None]:
        """METEOR or SPICE is None if it could not run, and the log says why."""
        found = self.statistics([captions], meteor, spice, [alternatives])[0].scores()
        return found | {name: found.get(name) for name in SPICE_SCORES if spice}

    def statistics(
        self,
        systems: Sequence[Sequence[str]],
        meteor: bool = True,
        spice: bool = False,
        alternatives: Sequence[Texts] = (),
    ) -> list[Statistics]:
        """Of several systems together, so that Java starts once. `alternatives` give diversity."""
        statistics = []
        overlaps = self._overlaps(systems, meteor, spice) if any(self.references) else ()
        for captions, overlap, others in zip_longest(systems, overlaps, alternatives):
            ratios, mutual = dict[str, Array](), None
            for metric in self._image_metrics:
                ratios |= metric.ratios(captions, self._as_written)
            if any(others or ()):
                both = zip(captions, others, strict=True)
                sets = [[self._tokenize(x) for x in (first, *rest)] for first, rest in both]
                ratios, mutual = ratios | distinct_ngrams(sets), mutual_bleu_counts(sets)
            added = {name: self._added_scores(name, captions) for name in self._added}
            statistics.append(Statistics(len(captions), overlap, ratios, mutual, added))
        return statistics

    def human(self, meteor: bool = True, spice: bool = False) -> Statistics:
        """Each reference against its image's others. An image gets the mean of its own."""
        counts = np.array([len(texts) for texts in self._as_written])
        if few := np.count_nonzero(counts < 2):
            raise PhicapError(f"A human row needs two references an image, and {few:,} have fewer.")
        turns, parts = np.arange(counts.max())[:, None] % counts, []
        for held_out in turns:
            both = list(zip(self._as_written, held_out, strict=True))
            others = [[*texts[:at], *texts[at + 1 :]] for texts, at in both]
            scorer = Scorer(others, self.tokenizer, self._added, self._image_metrics)
            parts += scorer.statistics([[texts[at] for texts, at in both]], meteor, spice)
        times_held_out = (turns[:, None] == turns).sum(axis=1)
        mean: Statistics = weighted_mean(parts, 1 / (times_held_out * counts))
        return mean

    def signature(self, split: str, standard_split: bool = True) -> str:
        """What must agree for two scores to be comparable."""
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
        captions = [caption for system in systems for caption in system]
        try:
            return np.split(metric(captions, self.references * len(systems)), len(systems))
        except (MetricError, OSError) as error:
            log.warning("%s was not computed: %s.", name, error)
            return None
