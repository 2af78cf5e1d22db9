"""What `compare` is given, gathered into rows with short names."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.errors import PhicapError, some
from phicap.runs.finding import names_a_model, run_path
from phicap.runs.folder import PLACE_KEYS, WEIGHTS, RunFolder, runs_in
from phicap.utils.settings import flatten
from phicap.utils.sharing import short_paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    source: Path
    results: Path | None
    """None for a model from elsewhere, which has yet to caption the images."""
    settings: dict[str, Any] | None
    """A run's config without its seed."""

    @property
    def model(self) -> Path:
        return run_path(str(self.source))


def find_systems(
    named: Sequence[str | Path], split: str | None
) -> tuple[list[list[System]], str | None, bool]:
    """Runs that differ only in their seed share a group. Also the split, and if all were whole."""
    models = [Path(name) for name in named if names_a_model(name) and not _is_results(name)]
    found = list(
        {path.resolve(): path for name in named for path in _expand(Path(name), models)}.values()
    )
    runs = [path for path in found if path not in models and path.is_dir()]
    if unfinished := [path for path in runs if not RunFolder(path).finished]:
        log.warning("Unfinished runs are left out: %s.", some(list(map(str, unfinished))))
    if not (sources := [path for path in found if path not in unfinished]):
        raise PhicapError("There is no finished run to compare.")
    if runs and not split:
        scored = (RunFolder(run).captions("test").exists() for run in runs if run in sources)
        log.info(
            "Taking the runs' captions of the %s split.", split := "test" if all(scored) else "val"
        )
    groups: dict[str, list[System]] = {}
    for path in sources:
        system = (
            _of_run(path, str(split))
            if path in runs
            else System(path, None if path in models else path, None)
        )
        key = system.source if system.settings is None else sorted(system.settings.items())
        groups.setdefault(repr(key), []).append(system)
    return list(map(_distinct_seeds, groups.values())), split, not unfinished


def _distinct_seeds(group: list[System]) -> list[System]:
    """A copy of a run, or a rerun of its seed, would make the row look surer than it is."""
    if len(group) == 1:
        return group
    kept = []
    firsts: dict[object, Path] = {}
    for system in group:
        run = RunFolder(system.source)
        marks = [tuple(member.config()["seed"] for member in run.members())]
        if all((member.path / WEIGHTS).exists() for member in run.kept.members()):
            marks.append(tuple(run.weights_checksums()))
        if first := next((firsts[mark] for mark in marks if mark in firsts), None):
            log.warning("%s has the seed or weights of %s, and is left out.", run.path, first)
        else:
            firsts |= dict.fromkeys(marks, run.path)
            kept.append(system)
    return kept


def _is_results(name: str | Path) -> bool:
    return os.path.isfile(name) and Path(name).suffix.lower() != ".zip"


def _expand(path: Path, models: list[Path]) -> list[Path]:
    if path in models or path.is_file():
        return [path]
    if not path.exists():
        raise PhicapError(f"There is no run, sweep or results file at {path}.")
    return runs_in(path)


def _of_run(path: Path, split: str) -> System:
    run = RunFolder(path)
    if not run.captions(split).exists():
        raise PhicapError(
            f"{path} has no captions of the {split} split. Make them with `phicap eval RUN "
            f"--split {split}`."
        )
    configs = [flatten(member.config()) for member in run.members()]
    settings: dict[str, Any] = {"ensemble": len(configs)}
    for key in configs[0]:
        if key not in ("seed", *PLACE_KEYS):
            users = configs[:1] if key.startswith("search.") else configs  # They search as one.
            values = list({repr(config.get(key)): config.get(key) for config in users}.values())
            settings[key] = values[0] if len(values) == 1 else ",".join(short_paths(values))
    return System(path, run.captions(split), settings)


def differences(groups: Sequence[list[System]]) -> list[dict[str, Any]]:
    """A key that only one model has is no difference: the model's name says it."""
    configs = [group[0].settings or {} for group in groups]
    return [
        {x: y for x, y in config.items() if any(other.get(x, y) != y for other in configs)}
        for config in configs
    ]


def row_names(groups: Sequence[list[System]]) -> Iterator[str]:
    """By as few keys as tell the runs apart. The choices of model and so on lead, as typed."""
    differing = differences(groups)
    names, keys = [""] * len(groups), dict.fromkeys(key for each in differing for key in each)
    for key in sorted(keys, key=lambda key: (key != "model.name", not key.endswith(".name"))):
        values = short_paths(_as_typed(each.get(key)) for each in differing)
        typed = [
            f"{key.removesuffix('.name')}={value}" if key in each else ""
            for each, value in zip(differing, values, strict=True)
        ]
        both = {(name, text) for name, text in zip(names, typed, strict=True) if text}
        if len(both) > len(dict(both)):  # It parts rows that have one name so far.
            names = [f"{name} {text}".strip() for name, text in zip(names, typed, strict=True)]
    paths = [Path(os.path.commonpath([x.source.absolute() for x in group])) for group in groups]
    sources = short_paths(group[0].source for group in groups)
    for name, path, source in zip(names, paths, sources, strict=True):
        is_unique = sum(other.name == path.name for other in paths) == 1
        own = path.name if is_unique and not path.name.isdigit() else source
        yield name or own


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(short_paths(value))}]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)
