"""A finished run, loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from phicap.devices import pick_device
from phicap.errors import PhicapError, first_line
from phicap.models.base import (
    CaptionModel,
    RegionModelSettings,
    SearchSettings,
    build_model,
    map_channels_in,
    parse_model,
)
from phicap.runs.folder import CONFIG, VOCABULARY, WEIGHTS, RunFolder
from phicap.runs.probe import check_probe
from phicap.settings import flatten, parse_settings, unknown_key, with_values
from phicap.vision.encoders.base import Encoder, EncoderSettings, find_encoder, load_encoder
from phicap.vision.identity import FOREIGN

# Training fixed all else. Besides these, every key under `search` may change.
OVERRIDABLE = (
    *("device", "data.phrases"),
    *("encoder.weights", "encoder.batch_size", "encoder.reduce_jpegs", "encoder.precision"),
)


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    config: dict[str, Any]
    """The stored config, with the overrides applied."""
    model: CaptionModel[Any]
    search: SearchSettings
    device: torch.device

    @classmethod
    def load(
        cls, path: Path, overrides: Mapping[str, Any], also_overridable: tuple[str, ...] = ()
    ) -> "TrainedRun":
        folder = RunFolder(path)
        folder.require_finished()
        stored = stored_config(folder)
        _check_overrides(overrides, stored, OVERRIDABLE + also_overridable)
        # Where the run was trained says nothing of this machine.
        config = with_values(stored, {"device": "auto", **overrides})
        identity = folder.encoder()
        encoder = parse_settings(EncoderSettings, stored["encoder"], "encoder")
        published = find_encoder(encoder.kind).published_checksum()
        file = config["encoder"].get("weights")
        was_a_copy = identity.checksum == published and "encoder.weights" not in overrides
        if file and was_a_copy and not Path(file).exists():
            config["encoder"]["weights"] = None  # The download has the very same bytes.

        settings, search = parse_model(config)
        reads_phrases = isinstance(settings, RegionModelSettings) and not settings.reads_codes
        if overrides.get("data.phrases") and not reads_phrases:
            raise PhicapError(f"{path} reads no region phrases. Drop data.phrases.")
        model, *peers = (_stored_model(folder, member) for member in folder.members())
        model.peers.extend(peers)
        device = pick_device(str(config["device"]))
        return cls(folder, config, model.to(device).eval(), search, device)

    def encoder(self) -> Encoder:
        """Only the one that made the features that the run was trained on."""
        if (identity := self.folder.encoder()).checksum == FOREIGN:
            raise PhicapError(
                f"{self.folder.path} was trained on features from weights that phicap does not "
                f"have ({self.config['data'].get('features') or identity.name}), so it can score "
                "but not caption photos.\nTo caption photos, train without data.features."
            )
        settings = parse_settings(EncoderSettings, self.config["encoder"], "encoder")
        encoder = load_encoder(settings, self.device, trained_with=identity)
        check_probe(self.folder, encoder)
        return encoder


def _stored_model(run: RunFolder, folder: RunFolder) -> CaptionModel[Any]:
    """`folder` is the run's own, or a member's."""
    settings, vocabulary = parse_model(stored_config(folder))[0], run.vocabulary()
    weights, width = folder.weights(), run.encoder().width
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random state alone.
        model = build_model(settings, vocabulary, width, map_channels_in(weights))
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise folder.damaged(WEIGHTS, f"it does not fit {CONFIG} and {VOCABULARY}") from error
    return model


def stored_config(folder: RunFolder) -> dict[str, Any]:
    """With the model, search and encoder keys that were added since the run was stored."""
    config = folder.config()
    try:
        model, search = parse_model(config)
        encoder = parse_settings(EncoderSettings, config["encoder"], "encoder")
    except PhicapError as error:
        raise folder.damaged(CONFIG, first_line(error)) from error
    parts = {"model": model.model_dump(), "search": search.model_dump()}
    return config | parts | {"encoder": encoder.model_dump(mode="json")}


def _check_overrides(
    overrides: Mapping[str, Any], stored: Mapping[str, Any], others: tuple[str, ...]
) -> None:
    keys = flatten(stored)
    allowed = [*(key for key in keys if key.startswith("search.")), *others]
    choices = f"These may be set here: {', '.join(allowed)}."
    for key in overrides:
        if key in allowed:
            continue
        if key in keys or key in stored:
            raise PhicapError(f"{key} was fixed when the run was trained. {choices}")
        raise unknown_key(key, allowed, choices)
