"""The rerankers that a run's search settings ask for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import NounBank, require_siglip
from phicap.inputs.source import InputSource
from phicap.models.base import CaptionGenerator
from phicap.models.settings import SearchSettings
from phicap.rerankers.base import Reranked, Reranker
from phicap.rerankers.consensus import Consensus, own_consensus, read_consensus
from phicap.rerankers.styled import Styled
from phicap.runs.folder import PARENTS_REGRESSION, STYLE, RunFolder
from phicap.text.vocabulary import Vocabulary
from phicap.utils.registry import Registry

if TYPE_CHECKING:
    from phicap.checking.detector_check import DetectorCheck

RERANKERS: Registry[Reranker] = Registry("reranker", Reranker, {})
"""These are the plug-ins. Each of phicap's own rerankers has a key of its own under `search`."""


def checker_for(search: SearchSettings, device: object) -> "DetectorCheck | None":
    if not search.check:
        return None
    from phicap.checking.detector_check import DetectorCheck

    return DetectorCheck.load(device)


def checked(source: InputSource[Any], checker: "DetectorCheck | None") -> InputSource[Any]:
    """Returns a source that also gives the detections which `search.check` reads."""
    if not checker:
        return source
    from phicap.checking.source import CheckedSource

    return CheckedSource(source, checker)


def with_rerankers(
    model: CaptionGenerator,
    search: SearchSettings,
    run: RunFolder,
    encoder: Callable[[], Encoder],
    checker: "DetectorCheck | None",
) -> CaptionGenerator:
    """Applies the check, consensus, the noun bank, the plug-ins and then the house style."""
    # The imports wait, since they are slow and most runs need none of them.
    rerankers = _check(model.vocabulary, checker)
    styled = Styled(run) if (run.path / STYLE).exists() else None
    if search.open_vocabulary:
        rerankers += _with_noun_bank(model, search, run, encoder, styled)
    elif search.needs_consensus:
        rerankers.append(Consensus(own_consensus(run, search)))
    rerankers += _plugins(search)
    if styled:
        rerankers.append(styled)
    return Reranked(model, rerankers) if rerankers else model


def rerankers_without_a_run(
    search: SearchSettings, vocabulary: Vocabulary, checker: "DetectorCheck | None"
) -> list[Reranker]:
    """Returns the check and the plug-ins, which need nothing that training has stored."""
    return [*_check(vocabulary, checker), *_plugins(search)]


def trimmer(device: object, precision: str | None) -> Reranker:
    """Returns the reranker of `--detail`. It computes in bfloat16 if its captioner was told to."""
    from phicap.checking.checker import Checker
    from phicap.rerankers.trimmed import Trimmed

    keys = {"encoder.precision": precision} if precision == "bfloat16" else {}
    return Trimmed(Checker.load({"device": device, **keys}))


def _with_noun_bank(
    model: CaptionGenerator,
    search: SearchSettings,
    run: RunFolder,
    encoder: Callable[[], Encoder],
    styled: Styled | None,
) -> list[Reranker]:
    """Returns consensus, between the bank's doubts about the model's nouns and its own nouns."""
    from phicap.decoding.consensus import Highest
    from phicap.rerankers.confidence import Calibration
    from phicap.rerankers.doubted import Doubted
    from phicap.rerankers.open_vocabulary import OpenVocabulary, Wording

    require_siglip(run.encoder())
    with_parents = own = own_consensus(run, search)
    if (run.path / PARENTS_REGRESSION).exists():
        with_parents = Highest([own, read_consensus(run, PARENTS_REGRESSION)])
    wording: Wording = "learned" if run.record().get("fine_tuned") else "free"
    if styled and styled.style.takes_a_noun:
        wording = "framed"
    bank = NounBank.read()
    naming = OpenVocabulary(model, bank, with_parents, encoder(), Calibration.of(run), wording)
    if wording == "learned":
        # The user's captions may name what neither SigLIP nor the parent knows, such as a product.
        return [Consensus(own), naming]
    return [Doubted(bank), Consensus(with_parents), naming]


def _check(vocabulary: Vocabulary, checker: "DetectorCheck | None") -> list[Reranker]:
    if not checker:
        return []
    from phicap.rerankers.checked import Checked

    return [Checked(checker, vocabulary)]


def _plugins(search: SearchSettings) -> list[Reranker]:
    return [RERANKERS.find(name)() for name in search.rerankers]
