"""Wrapping a model as its search settings ask."""

from collections.abc import Callable

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import require_siglip
from phicap.models.base import CaptionGenerator
from phicap.models.consensus import Consensus
from phicap.models.settings import SearchSettings
from phicap.runs.folder import RunFolder


def wrapped(
    model: CaptionGenerator, search: SearchSettings, run: RunFolder, encoder: Callable[[], Encoder]
) -> CaptionGenerator:
    if not search.open_vocabulary:
        return Consensus(model, search, run) if search.consensus else model
    from phicap.models.confidence import Calibration  # These bring SciPy.
    from phicap.models.open_vocabulary import OpenVocabulary

    require_siglip(run.encoder())
    return OpenVocabulary(Consensus(model, search, run), encoder(), Calibration.of(run))
