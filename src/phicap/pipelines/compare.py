"""Comparing runs, sweeps and results files on the same images."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.data.references import Matched, References
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError, some
from phicap.metrics.extras import Extras
from phicap.metrics.significance import bootstrap
from phicap.pipelines.score import Results, match, scorer_for
from phicap.reports.comparison import HUMAN, Comparison, Row
from phicap.reports.page import require_writable
from phicap.runs.folder import PLACE_KEYS, RunFolder, runs_in
from phicap.utils.settings import flatten, parse_settings

MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    source: Path
    results: Path
    settings: dict[str, Any] | None
    """A run's config without its seed, or None for a results file."""


def compare(
    paths: Sequence[Path],
    references: References | None,
    split: str | None,
    resamples: int,
    extras: Extras,
    report: Path | None = None,
    data_keys: Mapping[str, Any] | None = None,
) -> tuple[Comparison, bool]:
    """Also returns whether everything named was compared.

    Without `references`, they are those of the first run's data, with `data_keys` changed.
    """
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise PhicapError(f"--resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.")
    if report:
        require_writable(report)
    found = list({path.resolve(): path for named in paths for path in _expand(named)}.values())
    unfinished = [path for path in found if path.is_dir() and not RunFolder(path).finished]
    if unfinished:
        log.warning("Unfinished runs are left out: %s.", some(list(map(str, unfinished))))
    sources = [path for path in found if path not in unfinished]
    if not sources:
        raise PhicapError("There is no finished run to compare.")
    split = split or _scored_split([path for path in sources if path.is_dir()])
    groups = _by_settings([_system(path, split) for path in sources])
    systems = [system for group in groups for system in group]

    known = references or _runs_references(sources, data_keys or {}, extras)
    matches = [match(Results(system.results), known) for system in systems]
    _require_same_images(systems, matches)
    scorer = scorer_for(matches[0], known, extras)
    texts, others = [list(x.captions.values()) for x in matches], [x.alternatives for x in matches]
    statistics = iter(scorer.statistics(texts, extras.meteor, extras.spice, others))
    by_row = [[next(statistics) for _ in group] for group in groups]
    human = [[scorer.human(extras.meteor, extras.spice)]] if extras.human else []
    estimates = bootstrap(by_row + human, resamples)
    rows = [
        Row(_name(group, differing), [str(system.source) for system in group], differing, scores)
        for group, differing, scores in zip(groups, _differences(groups), estimates, strict=False)
    ]
    rows += [Row(HUMAN, [], {}, estimates[-1])] if human else []
    signature = scorer.signature(known.split_of(matches[0]), known.comparable)
    whole = not unfinished and not any(matched.unmatched for matched in matches)
    table = Comparison(rows, len(matches[0].captions), resamples, signature)
    if report:
        from phicap.pipelines.compare_report import write_report  # It brings matplotlib.

        write_report(report, table, by_row, matches, known)
    return table, whole


def _expand(path: Path) -> list[Path]:
    if not path.exists():
        raise PhicapError(f"There is no run, sweep or results file at {path}.")
    return [path] if path.is_file() else runs_in(path)


def _scored_split(runs: list[Path]) -> str:
    split = "test" if all(RunFolder(run).captions("test").exists() for run in runs) else "val"
    if runs:
        log.info("Taking the runs' captions of the %s split.", split)
    return split


def _system(path: Path, split: str) -> System:
    if path.is_file():
        return System(path, path, None)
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
            settings[key] = values[0] if len(values) == 1 else ",".join(map(str, values))
    return System(path, run.captions(split), settings)


def _by_settings(systems: list[System]) -> list[list[System]]:
    groups: dict[str, list[System]] = {}
    for system in systems:
        key = system.source if system.settings is None else sorted(system.settings.items())
        groups.setdefault(repr(key), []).append(system)
    return list(groups.values())


def _runs_references(sources: list[Path], keys: Mapping[str, Any], extras: Extras) -> References:
    """From the first run's data set. A results file inside a run counts as that run's."""
    for path in sources:
        if (run := RunFolder(path if path.is_dir() else path.parent)).started:
            data = parse_settings(DataSettings, {**run.config()["data"], **keys}, "data")
            references = References.of(data)
            had = run.record().get("data", {})
            if changed := [x for x, y in references.fingerprints.items() if had.get(x, y) != y]:
                log.warning("The %s split is not as %s had it.", " and ".join(changed), run.path)
            return references
    if extras.needs_no_references:
        return References.none_for(sources[0])
    raise PhicapError("Results files need their reference captions: add --references FILE.")


def _require_same_images(systems: list[System], matches: list[Matched]) -> None:
    for system, matched in zip(systems, matches, strict=True):
        if matched.captions.keys() != matches[0].captions.keys():
            shared = len(matched.captions.keys() & matches[0].captions.keys())
            raise PhicapError(
                f"A paired comparison needs the same images, but {systems[0].results} has "
                f"{len(matches[0].captions):,} and {system.results} has {len(matched.captions):,}, "
                f"with {shared:,} in common. For runs, choose the split with --split."
            )


def _differences(groups: list[list[System]]) -> Iterator[dict[str, Any]]:
    """A key that only one model has is no difference: the model's name says it."""
    configs = [group[0].settings or {} for group in groups]
    for config in configs:
        yield {
            key: value
            for key, value in config.items()
            if any(other.get(key, value) != value for other in configs)
        }


def _name(group: list[System], differing: dict[str, Any]) -> str:
    # The choices of model, encoder and so on lead, as users type them.
    keys = sorted(differing, key=lambda key: not key.endswith(".name"))
    named = " ".join(f"{key.removesuffix('.name')}={differing[key]}" for key in keys)
    return named or some([str(system.source) for system in group], 1)
