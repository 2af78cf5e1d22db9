"""The whole config of a training run, checked before any work starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from phicap.chunking.chunkers.base import ChunkerSettings, parse_chunker
from phicap.data.captions import CaptionSet
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.inference.registry import resolved
from phicap.inputs.encoders.base import EncoderSettings, parse_encoder
from phicap.models.registry import class_of, parse_model
from phicap.models.settings import ModelSettings, SearchSettings
from phicap.pipelines.sizing import USUAL_LENGTH, sized_settings, whole_length
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import SHIPPED
from phicap.runs.upgrade import REMOVED_MODELS
from phicap.text.vocabulary import TextSettings
from phicap.training.self_critical import SelfCriticalSettings
from phicap.training.settings import TextStageSettings, TrainSettings
from phicap.utils.registry import plugins
from phicap.utils.settings import Settings, flatten, parse_settings, with_values


class Config(Settings):
    data: DataSettings
    encoder: SerializeAsAny[EncoderSettings]
    chunker: SerializeAsAny[ChunkerSettings]
    text: TextSettings
    model: SerializeAsAny[ModelSettings]
    search: SerializeAsAny[SearchSettings]
    train: TrainSettings
    text_stage: TextStageSettings
    self_critical: SelfCriticalSettings
    metrics: list[str]
    loggers: list[Literal["wandb", "mlflow"]]
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    device: str
    run_dir: Path | None
    init_from: str | Path | None
    automatic: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    """These keys were `auto`. They hold stand-ins until `sized` has seen the data."""

    @field_validator("init_from")
    @classmethod
    def _a_name_or_a_path(cls, run: str | Path | None) -> str | Path | None:
        """A model's name stays a name, unless the user has a run that is called so."""
        if run is None:
            return None
        is_name = run in SHIPPED or run in REMOVED_MODELS
        return run if is_name and not RunFolder(Path(run)).started else Path(run)

    @model_validator(mode="after")
    def _a_trained_encoder_has_no_cache(self) -> Self:
        reasons = {
            f"model={self.model.name}": not self.model.needs <= {"features", "patches"},
            "data.features": self.data.features,
            "data.shuffle_features": self.data.shuffle_features,
            "search.consensus, which `eval` and `caption` can add": self.search.consensus,
            "search.open_vocabulary": self.search.open_vocabulary,
            "self_critical.epochs": self.self_critical.epochs,
        }
        for reason in (x for x, applies in reasons.items() if applies and self.encoder.train):
            raise PhicapError(f"encoder.train does not go with {reason}.")
        return self

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Config":
        """Checks a config. The chosen parts each say which keys their sections have."""
        flat = flatten(values)
        stand_ins = {key: x for key, x in sized_settings(0, 0).items() if flat.get(key) == "auto"}
        values = with_values(values, stand_ins) | {"automatic": tuple(stand_ins)}
        model, search = parse_model(values)
        parts = {"chunker": parse_chunker(values["chunker"]), "model": model, "search": search}
        return parse_settings(cls, {**values, **parts, "encoder": parse_encoder(values["encoder"])})

    @property
    def has_text_stage(self) -> bool:
        """Only a model that reads phrases, in place of a photo, can learn from text alone."""
        return bool(self.data.text and self.text_stage.epochs and "regions" in self.model.needs)

    def resolved(self) -> "Config":
        return self.model_copy(update={"model": resolved(self.model, self.data, self.encoder)})

    def plugins(self) -> dict[str, dict[str, str | None]]:
        """Returns the plug-ins that the config names, each with its package."""
        names = {
            "model": self.model.name,
            "encoder": self.encoder.kind,
            "chunker": self.chunker.name,
        }
        offers = {kind: plugins().get((kind, name)) for kind, name in names.items()}
        return {x: {"name": names[x], "package": y[0].package} for x, y in offers.items() if y}

    def sized(self, captions: CaptionSet) -> "Config":
        texts = captions.captions("train")
        length = USUAL_LENGTH
        if "model.max_length" in self.automatic:
            has_own = class_of(self.model).has_own_tokenizer
            length = whole_length(texts, None if has_own else self.text.tokenize)
        sizes = sized_settings(len(texts), len(captions.splits["val"]), length)
        return self.parse(with_values(self.model_dump(), {x: sizes[x] for x in self.automatic}))

    def stored(self) -> dict[str, Any]:
        """Returns the config with absolute paths, so that `eval` works from any folder."""
        values = self.model_dump()
        paths = {key: value for key, value in flatten(values).items() if isinstance(value, Path)}
        also = {"data.also": [str(path.resolve()) for path in self.data.also]}
        return with_values(values, {x: str(path.resolve()) for x, path in paths.items()} | also)
