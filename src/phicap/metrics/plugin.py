"""Scores that users add."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from phicap.errors import PhicapError
from phicap.metrics import METRICS, OVERLAP, SPICE_SCORES, WITHOUT_OVERLAP
from phicap.utils.registry import Registry

OTHER_FIGURES = (
    *("unique", "seen", "length", "words", "dangling", "repeating", "images", "signature"),
    *("rarest_used", "commonest_unused", *(f"bleu_{n}_no_bp" for n in (1, 2, 3, 4))),
    *(OVERLAP, WITHOUT_OVERLAP, "without_result"),
)
"""The keys that stand beside the scores in phicap's results."""


class Metric(ABC):
    """The base class of a score that a plug-in adds."""

    @abstractmethod
    def score(
        self, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[float]:
        """Returns a number for each image, whose mean is reported. The texts are not tokenized."""


PLUGIN_METRICS: Registry[Metric] = Registry("metric", Metric, {})


def load_metrics(names: Iterable[str]) -> dict[str, Metric]:
    """Returns an instance of each named plug-in metric. Refuses the names of phicap's figures."""
    names = [names] if isinstance(names, str) else list(names)
    # Of the scores on request, only CHAIR's are reserved. A plug-in may use the others' names.
    reserved = {*METRICS, *SPICE_SCORES, *OTHER_FIGURES, "chair_s", "chair_i"}
    taken = sorted(reserved.intersection(names))
    if taken:
        raise PhicapError(
            f"{taken[0]} is one of phicap's own figures. Name only plug-ins' metrics."
        )
    return {name: PLUGIN_METRICS.find(name)() for name in names}
