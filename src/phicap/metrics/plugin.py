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


class Metric(ABC):
    @abstractmethod
    def score(
        self, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[float]:
        """A number for each image, given the texts as written. Their mean is reported."""


PLUGIN_METRICS: Registry[Metric] = Registry("metric", Metric, {})


def load_metrics(names: Iterable[str]) -> dict[str, Metric]:
    names = [names] if isinstance(names, str) else list(names)
    # A plug-in keeps a name that it had before one of phicap's scores on request took it.
    own = {*METRICS, *SPICE_SCORES, *OTHER_FIGURES, "chair_s", "chair_i"}
    if taken := sorted(own.intersection(names)):
        raise PhicapError(
            f"{taken[0]} is one of phicap's own figures. Name only plug-ins' metrics."
        )
    return {name: PLUGIN_METRICS.find(name)() for name in names}
