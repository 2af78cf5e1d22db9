"""Comparing runs, sweeps, other models and results files on the same images."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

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

MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """What the table shows, and what is written beside it."""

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
    """Also returns whether everything named was compared.

    Without `references`, they are those of the first run's data, with `data_keys` changed.
    """
    groups, split, finished = find_systems(named, split)
    groups, names = _arranged(groups, layout)
    systems = [system for group in groups for system in group]
    results = {
        system.results: read_results(system.results, NO_KEYS if system.settings else results_keys)
        for system in systems
        if system.results
    }
    known = references or _runs_references(list(results.values()), data_keys or {}, extras)
    matches = _matches(systems, results, known, split, extras)
    scorer = scorer_for(matches[0], known, extras)
    texts, others = [list(x.captions.values()) for x in matches], [x.alternatives for x in matches]
    statistics = iter(scorer.statistics(texts, extras.meteor, extras.spice, others))
    by_row = [[next(statistics) for _ in group] for group in groups]
    human = [[scorer.human(extras.meteor, extras.spice)]] if extras.human else []
    estimates = bootstrap(by_row + human, layout.resamples)
    sources = [[str(system.source) for system in group] for group in groups]
    rows = list(map(Row, names, sources, differences(groups), estimates))
    rows += [Row(HUMAN, [], {}, estimates[-1])] if human else []
    rows, overlap = _with_overlap(rows, groups, matches, known, layout.resamples)

    signature = scorer.signature(known.split_of(matches[0]), known.comparable)
    signature = signature_with_overlap(signature, overlap)
    table = Comparison(rows, len(texts[0]), layout.resamples, signature, overlap_images=overlap)
    scored = known.split_of(matches[0]).replace("none", "") or None
    table = replace(table, split=scored, columns=[_column(x, rows) for x in layout.columns])
    if layout.report or layout.curves:
        from phicap.pipelines.compare_report import write_reports  # It brings matplotlib.

        write_reports(layout.report, layout.curves, table, by_row, matches, known)
    return table, finished and not any(matched.unmatched for matched in matches)


def _with_overlap(
    rows: list[Row],
    groups: list[list[System]],
    matches: list[Matched],
    known: References,
    resamples: int,
) -> tuple[list[Row], int]:
    """Adds each row's overlap, and its scores on the photos that no row has learned from.

    Also returns how many photos some row has learned from.
    """
    remaining = iter(matches)
    by_row = [[next(remaining) for _ in group] for group in groups]
    overlaps = [set[int]().union(*(x.trained_on for x in seeds)) for seeds in by_row]
    trained_on = set[int]().union(*overlaps)
    new = [place for place in matches[0].captions if place not in trained_on]
    estimates: list[dict[str, Estimate]] = [{} for _ in by_row]
    if trained_on and new and known.images[new[0]].captions:
        scorer = Scorer([known.images[place].captions for place in new], known.tokenizer)
        texts = ([[x.captions[place] for place in new] for x in seeds] for seeds in by_row)
        estimates = bootstrap([scorer.statistics(each, meteor=False) for each in texts], resamples)
    changed = []
    for row, own, found in zip(rows, overlaps, estimates, strict=False):
        again = {key: found[name] for name, key in ON_NEW_PHOTOS.items() if name in found}
        changed.append(replace(row, scores=row.scores | again, overlap_images=len(own)))
    return changed + rows[len(changed) :], len(trained_on)  # The human row has no group.


def _arranged(groups: list[list[System]], layout: Layout) -> tuple[list[list[System]], list[str]]:
    """With their names. The baseline comes first."""
    usual = list(row_names(groups))
    names = [name.strip() for name in layout.names] or usual
    if len(names) != len(groups):
        raise PhicapError(f"--names needs one for each row, in this order: {', '.join(usual)}.")
    first = 0
    if (wanted := layout.baseline) is not None:
        place = Path(wanted).resolve()
        found = [at for at, both in enumerate(zip(names, usual, strict=True)) if wanted in both]
        found = found or [
            at for at, x in enumerate(groups) if any(y.source.resolve() == place for y in x)
        ]
        if len(found) != 1:
            raise PhicapError(f"--baseline takes one row's name or run: {', '.join(names)}.")
        first = found[0]
    order = [first, *(at for at in range(len(groups)) if at != first)]
    return [groups[at] for at in order], [names[at] for at in order]


def _column(typed: str, rows: Sequence[Row]) -> str:
    """By its JSON key or its title."""
    scored = list(dict.fromkeys(name for row in rows for name in row.scores))
    for name in scored:
        if typed.strip().lower() in (name.lower(), TITLES.get(name, name).lower()):
            return name
    raise PhicapError(
        f"--columns has {typed!r}, which was not scored. These were: {', '.join(scored)}."
    )


def _runs_references(files: list[Results], keys: Mapping[str, Any], extras: Extras) -> References:
    """From the first run's data set. A results file inside a run counts as that run's."""
    for run in (RunFolder(file.path.parent) for file in files):
        if run.started and not run.exported:
            data = parse_settings(DataSettings, {**run.config()["data"], **keys}, "data")
            references = References.of(data)
            had = run.record().get("data", {})
            if changed := [x for x, y in references.fingerprints.items() if had.get(x, y) != y]:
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
    """A model from elsewhere captions the others' images, or else the split's."""
    read = {path: match(own, known) for path, own in results.items()}
    for path, matched in read.items():
        first, own = next(iter(read.items()))
        if matched.captions.keys() != own.captions.keys():
            shared = len(matched.captions.keys() & own.captions.keys())
            raise PhicapError(
                f"A paired comparison needs the same images, but {first} has "
                f"{len(own.captions):,} and {path} has {len(matched.captions):,}, "
                f"with {shared:,} in common. For runs, choose the split with --split."
            )
    places = list(next(iter(read.values())).captions) if read else known.places_in(split or "test")
    return [
        _with_trained_on(read[system.results], system, known)
        if system.results
        else _captioned(system, known, places, extras)
        for system in systems
    ]


def _with_trained_on(matched: Matched, system: System, known: References) -> Matched:
    """A run knows its training photos. Any other system is taken to have had the train split."""
    places = list(matched.captions)
    if system.settings is None:
        found = known.repeating_training_photos(places)
    else:
        photos = [known.images[place].path for place in places]
        found = _learned(RunFolder(system.source), places, photos)
    return replace(matched, trained_on=matched.trained_on | found)


def _learned(run: RunFolder, places: list[int], photos: list[Path]) -> set[int]:
    from phicap.pipelines.training_photos import training_photos  # It brings the models.

    trained_on = training_photos(run)
    return set(compress(places, trained_on.has(photos))) if trained_on else set()


def _captioned(system: System, known: References, places: list[int], extras: Extras) -> Matched:
    from phicap.inference.captioner import Captioner

    photos = extras.photos([known.images[place] for place in places])
    label = f"captioning with {os.path.basename(system.source)}"
    sources = (photo for batch in in_batches(photos, 1, label, "images") for photo in batch)
    texts = [caption.text for caption in Captioner.load(system.model).caption(sources)]
    trained_on = frozenset(_learned(RunFolder(system.model), places, photos))
    return Matched(dict(zip(places, texts, strict=True)), [], [], trained_on)
