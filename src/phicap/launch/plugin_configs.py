"""Where Hydra finds the plug-ins' configs, and how a subclass gets its parent's presets."""

from collections.abc import Iterator, Sequence
from importlib.metadata import EntryPoint
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from phicap.utils.files import cache_folder, cache_key, write_bytes
from phicap.utils.registry import plugins
from phicap.utils.settings import flatten, with_values

GROUPS = ("model", "encoder", "chunker")
PRESETS_BY_MODEL = ("data/by_model", "experiment/by_model")


def config_folders(overrides: Sequence[str]) -> Iterator[Path]:
    """Yields each package's `configs` folder, and then one with generated configs for the rest."""
    generated: dict[str, dict[str, Any]] = {}
    for (kind, name), offers in sorted(plugins().items()):
        source = offers[0].source
        if isinstance(source, EntryPoint):
            package = find_spec(source.module.partition(".")[0])
            folders = (package and package.submodule_search_locations) or []
            yield from filter(Path.is_dir, (Path(folder, "configs") for folder in folders))
        if kind not in GROUPS:
            continue
        config = with_values({}, flatten(offers[0].config) | {f"{kind}.name": name})
        if kind == "model" and (family := _family(name, overrides)):
            config["defaults"] = [family, "_self_"]
            generated |= _family_presets(name, family)
        generated[f"{kind}/{name}.yaml"] = config
    if generated:
        yield _written(generated)


def _family(name: str, overrides: Sequence[str]) -> str | None:
    """Returns the built-in model that a plug-in subclasses.

    That takes an import, so it is found only for a model that the overrides may choose.
    """
    values = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    if "model" in values:
        may_be_chosen = name in [choice.strip("'\" ") for choice in values["model"].split(",")]
        may_be_chosen |= "(" in values["model"]  # A sweep such as glob(*) may choose any.
    else:
        may_be_chosen = "experiment" in values
    if not may_be_chosen:
        return None
    from phicap.models.registry import MODELS

    return MODELS.family(name)


def _family_presets(name: str, family: str) -> dict[str, dict[str, Any]]:
    """Returns, for each preset of a built-in model, a config that includes it under `name`."""
    configs = {}
    for group in PRESETS_BY_MODEL:
        for file in files("phicap.configs").joinpath(group).iterdir():
            preset, _, model = file.name.removesuffix(".yaml").rpartition("-")
            if model == family:
                configs[f"{group}/{preset}-{name}.yaml"] = {"defaults": [f"{preset}-{family}"]}
    return configs


def _written(configs: dict[str, dict[str, Any]]) -> Path:
    texts = {
        name: f"# @package _global_\n{yaml.safe_dump(config)}" for name, config in configs.items()
    }
    folder = cache_folder("configs") / cache_key(sorted(texts.items()))
    for name, text in texts.items():
        path = folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, text.encode())
    return folder
