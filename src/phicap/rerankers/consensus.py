"""Reranking a beam by what people wrote of similar training images."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.rerankers.base import Reranker
from phicap.runs.folder import NEIGHBOURS, REGRESSION, RunFolder
from phicap.utils.tensors import DAMAGE, as_tensor, from_tensor, read_tensors, write_tensors

if TYPE_CHECKING:
    from phicap.decoding import consensus


class Consensus(Reranker):
    def __init__(self, scorer: "consensus.Reranker") -> None:
        self.scorer = scorer

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        if not len(images.features):  # Phrases that are summarized alone have no photo.
            return beams
        weights = options.search.consensus, options.search.consensus_word_penalty
        return list(self.scorer.rerank(images.features.cpu(), beams, *weights))


def own_consensus(run: RunFolder, search: SearchSettings) -> "consensus.Reranker":
    if not (path := consensus_file(run, search)).exists():
        raise PhicapError(
            f"search.consensus needs the training captions, which {run.path} does not hold. "
            "For a run of yours, `phicap eval RUN --split val` with the same keys adds them."
        )
    return read_consensus(run, path.name)


def read_consensus(run: RunFolder, name: str) -> "consensus.Reranker":
    from phicap.decoding.consensus import Neighbours  # It brings SciPy, which is slow to import.
    from phicap.decoding.consensus_regression import Regression

    try:
        stored, _ = read_tensors(run.path / name)
        if name == NEIGHBOURS:
            return Neighbours(stored["features"], from_tensor(stored["captions"]))
        return Regression(stored)
    except (*DAMAGE, KeyError) as error:
        raise run.damaged(name, first_line(error)) from error


def consensus_file(run: RunFolder, search: SearchSettings) -> Path:
    return run.path / (REGRESSION if search.consensus_by == "regression" else NEIGHBOURS)


def write_consensus(path: Path, features_MD: Tensor, captions: Sequence[Sequence[str]]) -> None:
    """Stores the training images' features and captions, or else a regression on them."""
    from phicap.decoding.consensus import Neighbours
    from phicap.decoding.consensus_regression import Regression

    if path.name == REGRESSION:
        write_tensors(path, Regression.fit(Neighbours(features_MD, captions)))
        return
    write_tensors(path, {"features": features_MD.bfloat16(), "captions": as_tensor(captions)})
