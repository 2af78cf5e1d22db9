"""Comparing runs, sweeps, other models and results files on the same images."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phicap.data.references import Matched, References
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.metrics.extras import Extras
from phicap.metrics.significance import bootstrap
from phicap.pipelines.score import Results, match, scorer_for
from phicap.pipelines.systems import System, differences, find_systems, row_names
from phicap.reports.comparison import HUMAN, TITLES, Comparison, Row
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
) -> tuple[Comparison, bool]:
    """Also returns whether everything named was compared.

    Without `references`, they are those of the first run's data, with `data_keys` changed.
    """
    groups, split, finished = find_systems(named, split)
    groups, names = _arranged(groups, layout)
    systems = [system for group in groups for system in group]
    known = references or _runs_references(systems, data_keys or {}, extras)
    matches = _matches(systems, known, split, extras)
    scorer = scorer_for(matches[0], known, extras)
    texts, others = [list(x.captions.values()) for x in matches], [x.alternatives for x in matches]
    statistics = iter(scorer.statistics(texts, extras.meteor, extras.spice, others))
    by_row = [[next(statistics) for _ in group] for group in groups]
    human = [[scorer.human(extras.meteor, extras.spice)]] if extras.human else []
    estimates = bootstrap(by_row + human, layout.resamples)
    sources = [[str(system.source) for system in group] for group in groups]
    rows = list(map(Row, names, sources, differences(groups), estimates))
    rows += [Row(HUMAN, [], {}, estimates[-1])] if human else []

    signature = scorer.signature(known.split_of(matches[0]), known.comparable)
    table = Comparison(rows, len(texts[0]), layout.resamples, signature)
    scored = known.split_of(matches[0]).replace("none", "") or None
    table = replace(table, split=scored, columns=[_column(x, rows) for x in layout.columns])
    if layout.report or layout.curves:
        from phicap.pipelines.compare_report import write_reports  # It brings matplotlib.

        write_reports(layout.report, layout.curves, table, by_row, matches, known)
    return table, finished and not any(matched.unmatched for matched in matches)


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


def _runs_references(systems: list[System], keys: Mapping[str, Any], extras: Extras) -> References:
    """From the first run's data set. A results file inside a run counts as that run's."""
    files = [system.results for system in systems if system.results]
    for run in (RunFolder(file.parent) for file in files):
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
    systems: list[System], known: References, split: str | None, extras: Extras
) -> list[Matched]:
    """A model from elsewhere captions the others' images, or else the split's."""
    read = {x.results: match(Results(x.results), known) for x in systems if x.results}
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
    return [read[x.results] if x.results else _captioned(x, known, places, extras) for x in systems]


def _captioned(system: System, known: References, places: list[int], extras: Extras) -> Matched:
    from phicap.inference.captioner import Captioner

    photos = extras.photos([known.images[place] for place in places])
    label = f"captioning with {os.path.basename(system.source)}"
    sources = (photo for batch in in_batches(photos, 1, label, "images") for photo in batch)
    texts = [caption.text for caption in Captioner.load(system.model).caption(sources)]
    return Matched(dict(zip(places, texts, strict=True)), [], [])
