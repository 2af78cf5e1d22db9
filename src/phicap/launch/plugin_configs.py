"""Where Hydra finds the plug-ins' configs. Finding them imports no plug-in."""

from collections.abc import Iterator
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from pathlib import Path

import yaml

from phicap.utils.files import cache_folder, cache_key, write_bytes
from phicap.utils.registry import plugins
from phicap.utils.settings import flatten, with_values


def config_folders() -> Iterator[Path]:
    """Each package's `configs` folder, and then a folder with a config for each that has none."""
    generated = {}
    for (kind, name), offers in sorted(plugins().items()):
        if isinstance(source := offers[0].source, EntryPoint):
            package = find_spec(source.module.partition(".")[0])
            folders = (package and package.submodule_search_locations) or []
            yield from filter(Path.is_dir, (Path(folder, "configs") for folder in folders))
        config = with_values({}, flatten(offers[0].config) | {f"{kind}.name": name})
        generated[f"{kind}/{name}.yaml"] = f"# @package _global_\n{yaml.safe_dump(config)}"
    if generated:
        folder = cache_folder("configs") / cache_key(generated)
        for name, text in generated.items():
            if not (path := folder / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_bytes(path, text.encode())
        yield folder
