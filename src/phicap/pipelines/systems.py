"""Gathers what `compare` is given into rows with short names."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from phicap.errors import PhicapError, some
from phicap.runs.finding import Found, find_model, names_a_model
from phicap.runs.folder import PLACE_KEYS, WEIGHTS, RunFolder, runs_in
from phicap.utils.settings import flatten
from phicap.utils.sharing import short_paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    source: Path
    results: Path | None
    """The results file is None for a model from elsewhere, which has yet to caption the images."""
    settings: dict[str, Any] | None
    """These are a run's settings without its seed. Other systems have None."""

    @property
    def model(self) -> Found:
        return find_model(str(self.source))


def find_systems(
    named: Sequence[str | Path], split: str | None
) -> tuple[list[list[System]], str | None, bool]:
    """Returns the systems in groups, the split to compare on, and whether all runs had finished.

    Runs that differ only in their seed share a group.
    """
    models = [Path(name) for name in named if names_a_model(name) and not _is_results(name)]
    found = _distinct_paths(named, models)
    runs = [path for path in found if path not in models and path.is_dir()]
    unfinished = [path for path in runs if not RunFolder(path).finished]
    if unfinished:
        log.warning("Unfinished runs are left out: %s.", some(list(map(str, unfinished))))
    sources = [path for path in found if path not in unfinished]
    if not sources:
        raise PhicapError("There is no finished run to compare.")
    if runs and not split:
        split = _default_split([run for run in runs if run in sources])
    groups: dict[str, list[System]] = {}
    for path in sources:
        if path in runs:
            system = _run_as_system(path, str(split))
        elif path in models:
            system = System(path, results=None, settings=None)
        else:
            system = System(path, results=path, settings=None)
        key = system.source if system.settings is None else sorted(system.settings.items())
        groups.setdefault(repr(key), []).append(system)
    return list(map(_distinct_seeds, groups.values())), split, not unfinished


def _distinct_paths(named: Sequence[str | Path], models: list[Path]) -> list[Path]:
    """Lists what is named, with sweeps expanded to their runs, and with nothing twice."""
    by_real_path = {}
    for name in named:
        for path in _expand(Path(name), models):
            by_real_path[path.resolve()] = path
    return list(by_real_path.values())


def _default_split(runs: list[Path]) -> str:
    all_tested = all(RunFolder(run).captions("test").exists() for run in runs)
    split = "test" if all_tested else "val"
    log.info("Taking the runs' captions of the %s split.", split)
    return split


def _distinct_seeds(group: list[System]) -> list[System]:
    """Drops copies of a run and reruns of a seed, which would make a row look surer than it is."""
    if len(group) == 1:
        return group
    kept = []
    firsts: dict[object, Path] = {}
    for system in group:
        run = RunFolder(system.source)
        marks = [tuple(member.config()["seed"] for member in run.members())]
        if all((member.path / WEIGHTS).exists() for member in run.kept.members()):
            marks.append(tuple(run.weights_checksums()))
        first = next((firsts[mark] for mark in marks if mark in firsts), None)
        if first:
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


def _run_as_system(path: Path, split: str) -> System:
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
            # An ensemble searches as one model, with its first member's settings.
            relevant = configs[:1] if key.startswith("search.") else configs
            distinct = {repr(config.get(key)): config.get(key) for config in relevant}
            values = list(distinct.values())
            settings[key] = values[0] if len(values) == 1 else ",".join(short_paths(values))
    return System(path, run.captions(split), settings)


def differences(groups: Sequence[list[System]]) -> list[dict[str, Any]]:
    """Returns the settings in which each group differs from another.

    A key that only one model has is no difference, because the model's name says it.
    """
    configs = [group[0].settings or {} for group in groups]

    def differs(key: str, value: Any) -> bool:
        return any(other.get(key, value) != value for other in configs)

    differing = []
    for config in configs:
        differing.append({key: value for key, value in config.items() if differs(key, value)})
    return differing


def row_names(groups: Sequence[list[System]]) -> Iterator[str]:
    """Names each row by its settings, or by its path if no setting tells it apart."""
    for by_settings, by_path in zip(
        _names_by_settings(groups), _names_by_path(groups), strict=True
    ):
        yield by_settings or by_path


def _names_by_settings(groups: Sequence[list[System]]) -> list[str]:
    """Names the rows by as few overrides as tell them apart, with choices like `model=` first."""
    differing = differences(groups)
    names = [""] * len(groups)
    keys = dict.fromkeys(chain.from_iterable(differing))
    for key in sorted(keys, key=lambda key: (key != "model.name", not key.endswith(".name"))):
        values = short_paths(_as_typed(settings.get(key)) for settings in differing)
        typed = [
            f"{key.removesuffix('.name')}={value}" if key in settings else ""
            for settings, value in zip(differing, values, strict=True)
        ]
        with_key = {(name, text) for name, text in zip(names, typed, strict=True) if text}
        without_key = {name for name, _ in with_key}
        if len(with_key) > len(without_key):  # The key parts rows that share a name so far.
            names = [f"{name} {text}".strip() for name, text in zip(names, typed, strict=True)]
    return names


def _names_by_path(groups: Sequence[list[System]]) -> Iterator[str]:
    """Names each row after its folder or file, with more of the path where that says too little."""
    paths = [_common_path(group) for group in groups]
    sources = short_paths(group[0].source for group in groups)
    name_counts = Counter(path.name for path in paths)
    for path, source in zip(paths, sources, strict=True):
        is_telling = name_counts[path.name] == 1 and not path.name.isdigit()
        yield path.name if is_telling else source


def _common_path(group: list[System]) -> Path:
    return Path(os.path.commonpath([system.source.absolute() for system in group]))


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(short_paths(value))}]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)
