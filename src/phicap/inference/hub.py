"""Loads a captioner from the hub. It is no run, and has neither a run folder nor an encoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.inference.trained import OVERRIDABLE
from phicap.inputs.hub_files import HubModel
from phicap.inputs.photo_source import PhotoSource
from phicap.inputs.source import InputSource
from phicap.models.base import CaptionGenerator
from phicap.models.hub import HubCaptioner, HubSearchSettings
from phicap.rerankers.base import Reranked
from phicap.rerankers.registry import checked, checker_for, rerankers_without_a_run, trimmer
from phicap.runs.finding import hub_name
from phicap.utils.devices import pick_device
from phicap.utils.files import cache_folder, cache_key
from phicap.utils.settings import (
    Settings,
    flatten,
    parse_settings,
    read_config,
    unknown_key,
    with_values,
)

if TYPE_CHECKING:
    from phicap.checking.detector_check import DetectorCheck

SECTIONS = ("device", "data", "encoder", "search")


class _Batching(Settings, extra="ignore"):
    """Of the keys under `encoder`, only this one matters to a captioner that has no encoder."""

    batch_size: PositiveInt


@dataclass(frozen=True)
class LoadedHub:
    """Offers captioning and evaluation what a `TrainedRun` does: a generator and its inputs."""

    model: HubCaptioner
    config: dict[str, Any]
    """These are the defaults, with the overrides applied."""
    search: HubSearchSettings
    photos_per_batch: int
    trims: bool = False
    """Whether the checker cuts from its captions what their photos do not support."""

    @classmethod
    def load(
        cls, files: HubModel, overrides: Mapping[str, Any], also_overridable: tuple[str, ...] = ()
    ) -> "LoadedHub":
        defaults = default_config()
        _check_overrides(overrides, defaults, also_overridable)
        config = with_values(defaults, overrides)
        search = parse_settings(HubSearchSettings, config["search"], "search")
        if search.needs_consensus:
            raise PhicapError(
                "search.consensus and search.open_vocabulary need a run's training captions, and "
                f"{hub_name(files)} has none."
            )
        model = HubCaptioner(files, pick_device(str(config["device"])))
        batching = parse_settings(_Batching, config["encoder"], "encoder")
        return cls(model, config, search, batching.batch_size)

    @property
    def name(self) -> str:
        return hub_name(self.model.files)

    @property
    def data(self) -> DataSettings:
        return parse_settings(DataSettings, self.config["data"], "data")

    def generator(self) -> CaptionGenerator:
        rerankers = rerankers_without_a_run(self.search, self.model.vocabulary, self._checker)
        if self.trims:
            rerankers.append(trimmer(self.model.device, self.search.precision))
        return Reranked(self.model, rerankers) if rerankers else self.model

    def source(self) -> InputSource[Any]:
        return checked(PhotoSource(self.data), self._checker)

    def results_folder(self) -> Path:
        """Returns the folder in the cache where `eval` saves this model's captions and scores."""
        files = self.model.files
        folder = cache_folder("results") / cache_key(files.checksum, files.settings_checksums)
        folder.mkdir(exist_ok=True)
        return folder

    @cached_property
    def _checker(self) -> "DetectorCheck | None":
        return checker_for(self.search, self.model.device)


def default_config() -> dict[str, Any]:
    """Returns the sections of the config that captioning reads, with no data set chosen."""
    general = read_config("config")
    config = {section: general[section] for section in SECTIONS}
    no_data = {"data.name": "custom", "data.root": None}
    return with_values(config, flatten(read_config("hub")) | no_data)


def _check_overrides(
    overrides: Mapping[str, Any], defaults: Mapping[str, Any], also_overridable: tuple[str, ...]
) -> None:
    if overrides.get("data.phrases"):
        raise PhicapError("A hub captioner reads no region phrases. Drop data.phrases.")
    keys = flatten(defaults)
    allowed = [key for key in keys if key.startswith("search.") or key in OVERRIDABLE]
    allowed += also_overridable
    if also_overridable and "data.name" in overrides:  # A data set brings all its own keys.
        allowed += [key for key in overrides if key.startswith("data.")]
    for key in overrides:
        if key not in allowed:
            raise unknown_key(key, allowed, f"These may be set here: {', '.join(allowed)}.")
