"""BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE, as pycocoevalcap computes them, times 100."""

import logging
from collections.abc import Callable, Sequence
from importlib.metadata import version

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from phicap import __version__
from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.java import MetricError
from phicap.metrics.meteor import meteor_counts
from phicap.metrics.ptb import ptb_tokenize
from phicap.metrics.spice import spice_scores
from phicap.metrics.statistics import Array, Statistics

log = logging.getLogger(__name__)


class Scorer:
    """Scores one caption for each image against the same references, tokenized once."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self.references = [[ptb_tokenize(text) for text in texts] for texts in references]
        if not any(map(any, self.references)):
            raise PhicapError("The reference captions have no words to score against.")

    def cider(self, captions: Sequence[str]) -> float:
        return 100 * float(self._cider([ptb_tokenize(text) for text in captions]).mean())

    def scores(self, captions: Sequence[str], spice: bool = False) -> dict[str, float | None]:
        """METEOR or SPICE is None if it could not run, and the log says why."""
        found = self.statistics([captions], spice=spice)[0].scores()
        return found | {name: found.get(name) for name in SPICE_SCORES if spice}

    def statistics(
        self, systems: Sequence[Sequence[str]], meteor: bool = True, spice: bool = False
    ) -> list[Statistics]:
        """Of several systems' captions together, so that Java starts once."""
        tokenized = [[ptb_tokenize(text) for text in captions] for captions in systems]
        counts = self._in_java("METEOR", meteor_counts, tokenized) if meteor else None
        tuples = self._in_java("SPICE", spice_scores, tokenized) if spice else None
        cooked = [cook_refs(texts) for texts in self.references]
        statistics = []
        for system, captions in enumerate(tokenized):
            ngrams = [cook_test(*pair, "closest") for pair in zip(captions, cooked, strict=True)]
            rouge = [
                Rouge().calc_score([c], r) for c, r in zip(captions, self.references, strict=True)
            ]
            statistics.append(
                Statistics(
                    bleu=np.array(
                        [[*n["correct"], *n["guess"], n["reflen"]] for n in ngrams], float
                    ),
                    meteor=None if counts is None else counts[system],
                    rouge_l=np.array(rouge),
                    cider=self._cider(captions),
                    spice=None if tuples is None else tuples[system],
                )
            )
        return statistics

    def signature(self, split: str, standard_split: bool = True) -> str:
        """What must agree for two scores to be comparable."""
        counts = [len(texts) for texts in self.references]
        spread = "-".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"phicap:{__version__}|pycocoevalcap:{version('pycocoevalcap')}|tokenizer:ptb"
            f"|split:{split}|images:{len(counts)}|references:{spread}"
        ) + ("" if standard_split else "|standard_split:no")

    def _cider(self, tokenized: list[str]) -> Array:
        captions = {image: [caption] for image, caption in enumerate(tokenized)}
        return np.array(Cider().compute_score(dict(enumerate(self.references)), captions)[1])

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
