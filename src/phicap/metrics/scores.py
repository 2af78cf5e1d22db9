"""BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE, as pycocoevalcap computes them, times 100."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version

import numpy as np

from phicap import __version__
from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.chair import Chair
from phicap.metrics.java import MetricError
from phicap.metrics.meteor import meteor_counts
from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.plugin import Metric
from phicap.metrics.rouge import rouge_l
from phicap.metrics.spice import spice_scores
from phicap.metrics.statistics import Array, Statistics
from phicap.metrics.tokenizers import TOKENIZERS, unfit

log = logging.getLogger(__name__)


class Scorer:
    """Scores one caption for each image against the same references, which are counted once."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        tokenizer: str = "ptb",
        added: Mapping[str, Metric] | None = None,
        chair: Chair | None = None,
    ) -> None:
        self._chair = chair
        self._added, self._as_written = added or {}, references
        self.tokenizer, self._tokenize = tokenizer, TOKENIZERS[tokenizer]
        if warning := unfit(tokenizer, [text for texts in references for text in texts]):
            log.warning("%s.", warning)
        self.references = [list(map(self._tokenize, texts)) for texts in references]
        if not any(map(any, self.references)):
            raise PhicapError("The reference captions have no words to score against.")
        self._ngrams = ReferenceNgrams(self.references)

    def cider(self, captions: Sequence[str]) -> float:
        return 100 * float(self.each_cider(captions).mean())

    def each_cider(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Array:
        """Not times 100. `images` gives each caption's image, where they are not one each."""
        return self._ngrams.overlap(list(map(self._tokenize, captions)), images).cider

    def scores(
        self, captions: Sequence[str], spice: bool = False, meteor: bool = True
    ) -> dict[str, float | None]:
        """METEOR or SPICE is None if it could not run, and the log says why."""
        found = self.statistics([captions], meteor, spice)[0].scores()
        return found | {name: found.get(name) for name in SPICE_SCORES if spice}

    def statistics(
        self, systems: Sequence[Sequence[str]], meteor: bool = True, spice: bool = False
    ) -> list[Statistics]:
        """Of several systems' captions together, so that Java starts once."""
        tokenized = [list(map(self._tokenize, captions)) for captions in systems]
        counts = self._in_java("METEOR", meteor_counts, tokenized) if meteor else None
        tuples = self._in_java("SPICE", spice_scores, tokenized) if spice else None
        statistics = []
        for system, captions in enumerate(tokenized):
            overlap = self._ngrams.overlap(captions)
            statistics.append(
                Statistics(
                    bleu=overlap.bleu,
                    meteor=None if counts is None else counts[system],
                    rouge_l=np.array(list(map(rouge_l, captions, self.references))),
                    cider=overlap.cider,
                    spice=None if tuples is None else tuples[system],
                    added={name: self._added_scores(name, systems[system]) for name in self._added},
                    chair=self._chair.counts(systems[system]) if self._chair else None,
                )
            )
        return statistics

    def signature(self, split: str, standard_split: bool = True) -> str:
        """What must agree for two scores to be comparable."""
        counts = [len(texts) for texts in self.references]
        spread = "-".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"phicap:{__version__}|pycocoevalcap:{version('pycocoevalcap')}"
            f"|tokenizer:{self.tokenizer}|split:{split}|images:{len(counts)}|references:{spread}"
            + (f"|chair:{self._chair.signature}" if self._chair else "")
            + ("" if standard_split else "|standard_split:no")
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
