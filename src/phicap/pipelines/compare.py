"""Compares runs, sweeps, other models and results files on the same images."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, TypeVar

from phicap.data.references import Matched, References
from phicap.data.results import NO_KEYS, Results, ResultsKeys, read_results
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.metrics.extras import Extras
from phicap.metrics.scores import Scorer
from phicap.metrics.significance import Estimate, bootstrap
from phicap.pipelines.overlap import signature_with_overlap
from phicap.pipelines.score import match, scorer_for
from phicap.pipelines.systems import System, differences, find_systems, row_names
from phicap.reports.comparison import HUMAN, ON_NEW_PHOTOS, TITLES, Comparison, Row
from phicap.reports.page import require_writable
from phicap.runs.folder import RunFolder
from phicap.utils.progress import in_batches
from phicap.utils.settings import parse_settings

Item = TypeVar("Item")
MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """Says what the table shows, and what is written beside it."""

    resamples: int = 1000
    columns: Sequence[str] = ()
    names: Sequence[str] = ()
    baseline: str | None = None
    report: Path | None = None
    curves: Path | None = None

    def __post_init__(self) -> None:
        if not MIN_RESAMPLES <= self.resamples <= MAX_RESAMPLES:
            raise PhicapError(f"--resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.")
        if self.report:
            require_writable(self.report)
        if self.curves:
            require_writable(self.curves, "--curves", (".pdf", ".png", ".svg"))


def compare(
    named: Sequence[str | Path],
    references: References | None,
    split: str | None,
    extras: Extras,
    layout: Layout,
    data_keys: Mapping[str, Any] | None = None,
    results_keys: ResultsKeys = NO_KEYS,
) -> tuple[Comparison, bool]:
    """Returns the table of scores, and whether everything named was compared.

    Without `references`, those of the first run's data are used, with `data_keys` changed.
    """
    groups, split, finished = find_systems(named, split)
    groups, names = _arranged(groups, layout)
    systems = list(chain.from_iterable(groups))
    results = {
        system.results: read_results(system.results, NO_KEYS if system.settings else results_keys)
        for system in systems
        if system.results
    }
    known = references or _runs_references(list(results.values()), data_keys or {}, extras)
    matches = _matches(systems, results, known, split, extras)
    scorer = scorer_for(matches[0], known, extras)
    texts = [list(matched.captions.values()) for matched in matches]
    alternatives = [matched.alternatives for matched in matches]
    by_row = _by_row(scorer.statistics(texts, extras.meteor, extras.spice, alternatives), groups)
    human = [[scorer.human(extras.meteor, extras.spice)]] if extras.human else []
    estimates = bootstrap(by_row + human, layout.resamples)
    rows = list(map(Row, names, map(_sources, groups), differences(groups), estimates))
    if human:
        rows.append(Row(HUMAN, [], {}, estimates[-1]))
    rows, overlap = _with_overlap(rows, groups, matches, known, layout.resamples)

    signature = scorer.signature(known.split_of(matches[0]), known.comparable)
    signature = signature_with_overlap(signature, overlap)
    table = Comparison(rows, len(texts[0]), layout.resamples, signature, overlap_images=overlap)
    scored = known.split_of(matches[0]).replace("none", "") or None
    table = replace(table, split=scored, columns=[_column(typed, rows) for typed in layout.columns])
    if layout.report or layout.curves:
        from phicap.pipelines.compare_report import write_reports  # It brings matplotlib.

        write_reports(layout.report, layout.curves, table, by_row, matches, known)
    return table, finished and not any(matched.unmatched for matched in matches)


def _by_row(items: Iterable[Item], groups: list[list[System]]) -> list[list[Item]]:
    """Splits items that come one for each system into a list for each row."""
    remaining = iter(items)
    return [list(islice(remaining, len(group))) for group in groups]


def _sources(group: list[System]) -> list[str]:
    return [str(system.source) for system in group]


def _with_overlap(
    rows: list[Row],
    groups: list[list[System]],
    matches: list[Matched],
    known: References,
    resamples: int,
) -> tuple[list[Row], int]:
    """Adds each row's overlap, and its scores on the photos that no row has learned from.

    It also returns how many photos some row has learned from.
    """
    by_row = _by_row(matches, groups)
    overlaps = [_trained_on_by_any(seeds) for seeds in by_row]
    trained_on = _trained_on_by_any(matches)
    new = [place for place in matches[0].captions if place not in trained_on]
    estimates: list[dict[str, Estimate]] = [{} for _ in by_row]
    if trained_on and new and known.images[new[0]].captions:
        scorer = Scorer([known.images[place].captions for place in new], known.tokenizer)
        statistics = []
        for seeds in by_row:
            texts = [_captions_at(matched, new) for matched in seeds]
            statistics.append(scorer.statistics(texts, meteor=False))
        estimates = bootstrap(statistics, resamples)
    changed = []
    for row, overlap, found in zip(rows, overlaps, estimates, strict=False):
        again = {key: found[name] for name, key in ON_NEW_PHOTOS.items() if name in found}
        changed.append(replace(row, scores=row.scores | again, overlap_images=len(overlap)))
    return changed + rows[len(changed) :], len(trained_on)  # The human row has no group.


def _trained_on_by_any(matches: list[Matched]) -> set[int]:
    return set[int]().union(*(matched.trained_on for matched in matches))


def _captions_at(matched: Matched, places: list[int]) -> list[str]:
    return [matched.captions[place] for place in places]


def _arranged(groups: list[list[System]], layout: Layout) -> tuple[list[list[System]], list[str]]:
    """Returns the groups and their names, with the baseline first."""
    usual = list(row_names(groups))
    names = [name.strip() for name in layout.names] or usual
    if len(names) != len(groups):
        raise PhicapError(f"--names needs one for each row, in this order: {', '.join(usual)}.")
    first = 0
    if layout.baseline is not None:
        first = _baseline_row(layout.baseline, groups, names, usual)
    order = [first, *(row for row in range(len(groups)) if row != first)]
    return [groups[row] for row in order], [names[row] for row in order]


def _baseline_row(
    wanted: str, groups: list[list[System]], names: list[str], usual: list[str]
) -> int:
    """Finds the baseline's row by its given or usual name, or else by one of its runs' paths."""
    path = Path(wanted).resolve()
    found = [row for row in range(len(groups)) if wanted in (names[row], usual[row])]
    if not found:
        for row, group in enumerate(groups):
            if any(system.source.resolve() == path for system in group):
                found.append(row)
    if len(found) != 1:
        raise PhicapError(f"--baseline takes one row's name or run: {', '.join(names)}.")
    return found[0]


def _column(typed: str, rows: Sequence[Row]) -> str:
    """Returns the key of the score that the user typed, either as its JSON key or as its title."""
    scored = list(dict.fromkeys(chain.from_iterable(row.scores for row in rows)))
    for name in scored:
        if typed.strip().lower() in (name.lower(), TITLES.get(name, name).lower()):
            return name
    raise PhicapError(
        f"--columns has {typed!r}, which was not scored. These were: {', '.join(scored)}."
    )


def _runs_references(files: list[Results], keys: Mapping[str, Any], extras: Extras) -> References:
    """Returns the first run's references. A results file inside a run counts as that run's."""
    for run in (RunFolder(file.path.parent) for file in files):
        if run.started and not run.exported:
            data = parse_settings(DataSettings, {**run.config()["data"], **keys}, "data")
            references = References.of(data)
            recorded = run.record().get("data", {})
            changed = [
                split
                for split, fingerprint in references.fingerprints.items()
                if split in recorded and recorded[split] != fingerprint
            ]
            if changed:
                log.warning("The %s split is not as %s had it.", " and ".join(changed), run.path)
            return references
    if files and extras.needs_no_references:
        return References.none_for(files[0])
    raise PhicapError("These need their reference captions: add --references FILE, or data=.")


def _matches(
    systems: list[System],
    results: Mapping[Path, Results],
    known: References,
    split: str | None,
    extras: Extras,
) -> list[Matched]:
    """Returns each system's captions, matched to the references.

    A model from elsewhere captions the other systems' images, or else those of the split.
    """
    read = {path: match(file, known) for path, file in results.items()}
    places = _common_places(read) if read else known.places_in(split or "test")
    return [
        _with_trained_on(read[system.results], system, known)
        if system.results
        else _captioned(system, known, places, extras)
        for system in systems
    ]


def _common_places(read: Mapping[Path, Matched]) -> list[int]:
    """Returns the places of the results files' images, which must be the same in all of them."""
    first_path, first = next(iter(read.items()))
    for path, matched in read.items():
        if matched.captions.keys() != first.captions.keys():
            shared = len(matched.captions.keys() & first.captions.keys())
            raise PhicapError(
                f"A paired comparison needs the same images, but {first_path} has "
                f"{len(first.captions):,} and {path} has {len(matched.captions):,}, "
                f"with {shared:,} in common. For runs, choose the split with --split."
            )
    return list(first.captions)


def _with_trained_on(matched: Matched, system: System, known: References) -> Matched:
    """Marks a run's training photos. Any other system is taken to have had the train split."""
    places = list(matched.captions)
    if system.settings is None:
        found = known.repeating_training_photos(places)
    else:
        photos = [known.images[place].path for place in places]
        found = _learned(RunFolder(system.source), known, places, photos)
    return replace(matched, trained_on=matched.trained_on | found)


def _learned(run: RunFolder, known: References, places: list[int], photos: list[Path]) -> set[int]:
    from phicap.pipelines.training_photos import training_photos  # It brings the models.

    trained_on = training_photos(run)
    if not trained_on:
        return set()
    return set(compress(places, trained_on.has(photos, known.training_paths())))


def _captioned(system: System, known: References, places: list[int], extras: Extras) -> Matched:
    from phicap.inference.captioner import Captioner

    photos = extras.photos([known.images[place] for place in places])
    label = f"captioning with {os.path.basename(system.source)}"
    sources = chain.from_iterable(in_batches(photos, 1, label, "images"))
    texts = [caption.text for caption in Captioner.load(str(system.source)).caption(sources)]
    trained_on: frozenset[int] = frozenset()
    if isinstance(model := system.model, Path):  # A hub captioner's training photos are unknown.
        trained_on = frozenset(_learned(RunFolder(model), known, places, photos))
    return Matched(dict(zip(places, texts, strict=True)), [], [], trained_on)
