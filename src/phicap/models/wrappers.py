"""Wrapping a model as its search settings ask."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import require_siglip
from phicap.inputs.source import InputSource
from phicap.models.base import CaptionGenerator
from phicap.models.consensus import Consensus
from phicap.models.settings import SearchSettings
from phicap.runs.folder import RunFolder

if TYPE_CHECKING:
    from phicap.checking.checker import Checker


def checker_for(search: SearchSettings, device: object) -> "Checker | None":
    if not search.check:
        return None
    from phicap.checking.checker import Checker

    return Checker.load({"device": device})


def checked(source: InputSource[Any], checker: "Checker | None") -> InputSource[Any]:
    """The source for a model that `wrapped` has wrapped."""
    if not checker:
        return source
    from phicap.checking.source import CheckedSource

    return CheckedSource(source, checker)


def wrapped(
    model: CaptionGenerator,
    search: SearchSettings,
    run: RunFolder,
    encoder: Callable[[], Encoder],
    checker: "Checker | None",
) -> CaptionGenerator:
    if checker:
        from phicap.models.checked import Checked

        model = Checked(model, checker)
    if not search.open_vocabulary:
        return Consensus(model, search, run) if search.consensus else model
    from phicap.models.confidence import Calibration  # These bring SciPy.
    from phicap.models.open_vocabulary import OpenVocabulary

    require_siglip(run.encoder())
    reranked = Consensus(model, search, run)
    is_fine_tuned = bool(run.record().get("fine_tuned"))
    return OpenVocabulary(reranked, encoder(), Calibration.of(run), is_fine_tuned)
