"""Inputs that a run has to learn before its model can read them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.inputs.batch import Column, Regions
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
    texts: Sequence[Sequence[str]] = ()
    """These are the captions of `data.text`, in a group for each image."""


class TextRegions(NamedTuple):
    """Regions that stand in for photos, of which only the captions are known."""

    regions: Column[Regions]
    owners: list[int]
    """This gives each caption's place in `regions`."""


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

    @abstractmethod
    def regions_of_texts(
        self,
        groups: Sequence[Sequence[str]],
        photos: Sequence[CaptionedImage],
        chunker: ChunkerSettings,
    ) -> TextRegions:
        """Makes up regions for the captions of `data.text`. `photos` are the training photos."""
