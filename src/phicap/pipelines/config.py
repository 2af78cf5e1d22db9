"""The whole config of a training run, checked before any work starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SerializeAsAny

from phicap.chunking.chunkers.base import ChunkerSettings, parse_chunker
from phicap.data.captions import CaptionSet
from phicap.data.settings import DataSettings
from phicap.models.base import ModelSettings, SearchSettings, parse_model
from phicap.pipelines.sizing import sized_settings
from phicap.settings import Settings, flatten, parse_settings, with_values
from phicap.text.vocabulary import TextSettings
from phicap.training.self_critical import SelfCriticalSettings
from phicap.training.settings import TrainSettings
from phicap.vision.encoders.base import EncoderSettings


class Config(Settings):
    data: DataSettings
    encoder: EncoderSettings
    chunker: SerializeAsAny[ChunkerSettings]
    text: TextSettings
    model: SerializeAsAny[ModelSettings]
    search: SerializeAsAny[SearchSettings]
    train: TrainSettings
    self_critical: SelfCriticalSettings = SelfCriticalSettings()
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    device: str
    run_dir: Path | None
    init_from: Annotated[Literal["bundled"] | Path | None, Field(union_mode="left_to_right")] = None
    automatic: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    """The keys that were `auto`. They hold stand-ins until `sized` has seen the data."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Config":
        """The chosen chunker and model each say which keys their sections have."""
        flat = flatten(values)
        stand_ins = {key: x for key, x in sized_settings(0, 0).items() if flat.get(key) == "auto"}
        values = with_values(values, stand_ins) | {"automatic": tuple(stand_ins)}
        model, search = parse_model(values)
        parts = {"chunker": parse_chunker(values["chunker"]), "model": model, "search": search}
        return parse_settings(cls, {**values, **parts})

    def sized(self, captions: CaptionSet) -> "Config":
        sizes = sized_settings(len(captions.captions("train")), len(captions.splits["val"]))
        return self.parse(with_values(self.model_dump(), {x: sizes[x] for x in self.automatic}))

    def stored(self) -> dict[str, Any]:
        """As a run keeps it: with absolute paths, so that `eval` works from any folder."""
        values = self.model_dump()
        paths = {key: value for key, value in flatten(values).items() if isinstance(value, Path)}
        return with_values(values, {key: str(path.resolve()) for key, path in paths.items()})
