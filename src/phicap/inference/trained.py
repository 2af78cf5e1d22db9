"""A finished run, loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phicap.data.settings import DataSettings
from phicap.errors import PhicapError, first_line
from phicap.inference.registry import stored_source
from phicap.inputs.encoders.base import ENCODERS, Encoder, load_encoder, parse_encoder
from phicap.inputs.feature_files.base import FeatureFile
from phicap.inputs.identity import FOREIGN
from phicap.inputs.source import InputSetup, InputSource
from phicap.models.base import CaptionGenerator, CaptionModel, InputShape
from phicap.models.ensemble import Ensemble
from phicap.models.registry import build_model, parse_model
from phicap.models.settings import SearchSettings
from phicap.rerankers.registry import checked, checker_for, with_rerankers
from phicap.runs.folder import CONFIG, RunFolder
from phicap.runs.probe import check_probe
from phicap.utils.devices import pick_device
from phicap.utils.random_state import own_random_state
from phicap.utils.settings import flatten, parse_settings, unknown_key, with_values

if TYPE_CHECKING:
    from phicap.checking.detector_check import DetectorCheck

# Training fixed all else. Besides these, every key under `search` may change.
OVERRIDABLE = (
    *("device", "data.phrases", "model.lm"),
    *("encoder.weights", "encoder.batch_size", "encoder.reduce_jpegs", "encoder.precision"),
)


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    config: dict[str, Any]
    """This is the stored config, with the overrides applied."""
    members: list[CaptionModel[Any]]
    """There is one model, unless the run is an ensemble."""
    search: SearchSettings
    rerankers_from: RunFolder | None = None
    """If given, this run's rerankers take the place of the loaded run's."""

    @classmethod
    def load(
        cls, path: Path, overrides: Mapping[str, Any], also_overridable: tuple[str, ...] = ()
    ) -> "TrainedRun":
        folder = RunFolder(path)
        config = overridden_config(folder, overrides, also_overridable)
        settings, search = parse_model(config)
        if overrides.get("data.phrases") and settings.needs - {"boxes"} != {"regions"}:
            raise PhicapError(f"{path} reads no region phrases. Drop data.phrases.")
        kept = folder.kept
        members = [_stored_model(kept, member, overrides) for member in kept.members()]
        device = pick_device(str(config["device"]))
        return cls(folder, config, [member.to(device).eval() for member in members], search)

    @property
    def stored(self) -> RunFolder:
        """Returns where the model lies. Fingerprints and results are always in `folder`."""
        return self.folder.kept

    @property
    def rerankers(self) -> RunFolder:
        """Returns the folder that holds what consensus and the noun bank need."""
        return self.rerankers_from or self.stored

    @property
    def model(self) -> CaptionModel[Any]:
        return self.members[0]

    @property
    def data(self) -> DataSettings:
        return parse_settings(DataSettings, self.config["data"], "data")

    def generator(self) -> CaptionGenerator:
        joined = Ensemble(self.members) if len(self.members) > 1 else self.model
        return with_rerankers(joined, self.search, self.rerankers, self.encoder, self._checker)

    def source(
        self, file: FeatureFile | None = None, data: DataSettings | None = None
    ) -> InputSource[Any]:
        """Returns the source of inputs. `file` is the opened `data.features`, if that is used."""
        return checked(self.models_source(file, data), self._checker)

    def models_source(
        self, file: FeatureFile | None = None, data: DataSettings | None = None
    ) -> InputSource[Any]:
        """Returns the source of inputs, without what only `search.check` reads."""
        identity = self.stored.encoder()
        with_features = self.search.needs_consensus
        setup = InputSetup(data or self.data, identity, self.encoder, file, with_features)
        return stored_source(self.model.settings, setup, self.stored)

    def encoder(self) -> Encoder:
        return self._encoder

    @cached_property
    def _checker(self) -> "DetectorCheck | None":
        return checker_for(self.search, self.model.device)

    @cached_property
    def _encoder(self) -> Encoder:
        """Loads the encoder, which must be the one that made the features of training."""
        if (identity := self.stored.encoder()).checksum == FOREIGN:
            raise PhicapError(
                f"{self.folder.path} was trained on features from weights that phicap does not "
                f"have ({self.config['data'].get('features') or identity.name}), so it can score "
                "but not caption photos.\nTo caption photos, train without data.features."
            )
        encoder = load_encoder(parse_encoder(self.config["encoder"]), self.model.device, identity)
        encoder.take_trained(self.stored.encoder_weights())
        check_probe(self.stored, encoder)
        return encoder


def overridden_config(
    folder: RunFolder, overrides: Mapping[str, Any], also_overridable: tuple[str, ...] = ()
) -> dict[str, Any]:
    folder.require_finished()
    stored = stored_config(folder)
    if also_overridable and "data.name" in overrides:  # Another data set brings all its own keys.
        stored["data"].pop("scenes", None)
        if _is_its_own_data(stored["data"], overrides):  # Then it keeps the splits that it had.
            overrides = {**overrides, "data.version": stored["data"]["version"]}
        also_overridable += tuple(key for key in overrides if key.startswith("data."))
    _check_overrides(overrides, stored, OVERRIDABLE + also_overridable)
    # Where the run was trained says nothing of this machine.
    config = with_values(stored, {"device": "auto", **overrides})
    published = ENCODERS.find(parse_encoder(stored["encoder"]).kind).published_checksum()
    was_a_copy = folder.kept.encoder().checksum == published and "encoder.weights" not in overrides
    if (file := config["encoder"]["weights"]) and was_a_copy and not Path(file).exists():
        config["encoder"]["weights"] = None  # The download has the very same bytes.
    return config


def _is_its_own_data(stored: Mapping[str, Any], overrides: Mapping[str, Any]) -> bool:
    root = overrides.get("data.root")
    is_same_root = stored["root"] == (root and str(Path(root).resolve()))
    return bool(is_same_root and stored["name"] == overrides["data.name"])


def _stored_model(
    run: RunFolder, folder: RunFolder, overrides: Mapping[str, Any]
) -> CaptionModel[Any]:
    """Loads the model in `folder`, which is the run itself or one of its members."""
    moved = {key: value for key, value in overrides.items() if key.startswith("model.")}
    settings, _ = parse_model(with_values(stored_config(folder), moved))
    shape = InputShape(run.encoder().width, run.record().get("channels", 0))
    with own_random_state():  # Loading leaves the caller's random state alone.
        model = build_model(settings, run.vocabulary(), shape)
    folder.load_into(model)
    return model


def stored_config(folder: RunFolder) -> dict[str, Any]:
    """Returns the run's config after checking it, so that a damaged file is named."""
    config = folder.kept.config() | {"data": folder.config()["data"]}
    try:
        (model, search), encoder = parse_model(config), parse_encoder(config["encoder"])
    except PhicapError as error:
        if isinstance(error.__cause__, ImportError):  # The run is whole, but its plug-in is not.
            raise
        raise folder.damaged(CONFIG, first_line(error)) from error
    parts = {"model": model.model_dump(), "search": search.model_dump()}
    return config | parts | {"encoder": encoder.model_dump(mode="json")}


def _check_overrides(
    overrides: Mapping[str, Any], stored: Mapping[str, Any], others: tuple[str, ...]
) -> None:
    keys = flatten(stored)
    allowed = [*(key for key in keys if key.startswith("search.")), *others]
    # A run's language model may have moved, but it can be neither added nor taken away.
    may_move = keys.get("model.lm") and overrides.get("model.lm", True)
    allowed = [key for key in allowed if may_move or key != "model.lm"]
    choices = f"These may be set here: {', '.join(allowed)}."
    for key in overrides:
        if key in allowed:
            continue
        if key == "seed":
            raise PhicapError("seed was fixed when the run was trained. Sampling has search.seed.")
        if key in keys or key in stored:
            raise PhicapError(f"{key} was fixed when the run was trained. {choices}")
        raise unknown_key(key, allowed, choices)
