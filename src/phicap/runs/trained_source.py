"""Inputs that a run has to learn before its model can read them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.data.captions import CaptionSet
from phicap.inputs.source import Photo, SourceWithEncoder
from phicap.runs.folder import RunFolder
from phicap.text.vocabulary import TextSettings


class TrainingSetup(NamedTuple):
    """What a source may draw on when it is trained."""

    chunker: ChunkerSettings
    text: TextSettings
    train: Any
    """These are the settings of the config's `train` section."""
    init_from: RunFolder | None = None


class TrainedSource(SourceWithEncoder[Photo]):
    """Training calls `prepare` and then `train_into`. Captioning calls only `open`."""

    @abstractmethod
    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        """Does all that bad input can stop. Returns the captions without unreadable photos."""

    @abstractmethod
    def train_into(self, run: RunFolder) -> None:
        """Trains the source and stores it in the run, unless the run holds it already."""

    @abstractmethod
    def open(self, run: RunFolder) -> None:
        """Loads what the run has stored of the source."""
