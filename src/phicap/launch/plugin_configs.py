"""Where Hydra finds the plug-ins' configs, and which built-in model each subclass follows."""

from collections.abc import Iterator
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from phicap.launch.arguments import Overrides, Swept
from phicap.utils.files import cache_folder, cache_key, write_bytes
from phicap.utils.registry import plugins
from phicap.utils.settings import flatten, with_values

GROUPS = ("model", "encoder", "chunker")


def config_folders(overrides: Overrides) -> Iterator[Path]:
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
        if kind == "model" and _may_be_chosen(name, overrides) and (family := family_of(name)):
            config["defaults"] = [family, "_self_"]
        generated[f"{kind}/{name}.yaml"] = config
    if generated:
        yield _written(generated)


def family_of(model: str) -> str | None:
    """Returns the built-in model that a plug-in subclasses. That imports the plug-in, and torch."""
    if ("model", model) not in plugins():
        return None
    from phicap.models.registry import MODELS

    return MODELS.family(model)


def _may_be_chosen(model: str, overrides: Overrides) -> bool:
    """Says whether the overrides may choose a model, so that no other plug-in is imported."""
    if "model" not in overrides:
        return "experiment" in overrides
    choice = overrides.get("model")
    if isinstance(choice, Swept):
        return model in choice.options or not choice.options
    return bool(choice == model)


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
