"""Gathering what `compare --report` shows beside the table."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phicap.data.references import Matched, References
from phicap.metrics.statistics import Statistics
from phicap.reports.comparison import Comparison, Difference
from phicap.reports.comparison_page import write_comparison_page
from phicap.reports.curves import save_curves
from phicap.runs.folder import HISTORY, SELF_CRITICAL, RunFolder
from phicap.utils.sharing import short_paths

IMAGES = 20

log = logging.getLogger(__name__)


def write_reports(
    page: Path | None,
    curves: Path | None,
    table: Comparison,
    statistics: Sequence[Sequence[Statistics]],
    matches: Sequence[Matched],
    known: References,
) -> None:
    """`statistics` are by row and seed, and `matches` are in that order."""
    histories = [[_history(Path(source)) for source in row.sources] for row in table.rows]
    if curves:
        save_curves(curves, [row.name for row in table.rows], histories)
        log.info("Wrote %s.", curves)
    if page:
        write_comparison_page(page, table, histories, [*_differences(statistics, matches, known)])
        log.info("Wrote %s.", page)


def _history(source: Path) -> list[dict[str, Any]]:
    """The model's epochs, and then the self-critical ones, whose loss is of another kind."""
    epochs = RunFolder(source).history() if (source / HISTORY).is_file() else []
    first = [epoch for epoch in epochs if epoch.get("stage") == "model"]
    return first + [
        {"epoch": len(first) + epoch["epoch"], "val_cider": epoch["val_cider"]}
        for epoch in epochs
        if epoch.get("stage") == SELF_CRITICAL
    ]


def _differences(
    statistics: Sequence[Sequence[Statistics]], matches: Sequence[Matched], known: References
) -> Iterator[Difference]:
    if not statistics[0][0].overlaps:
        return
    ciders = [100 * np.array([seed.cider for seed in row]) for row in statistics]
    gaps = np.ptp([row.mean(axis=0) for row in ciders] if len(ciders) > 1 else ciders[0], axis=0)
    places = list(matches[0].captions)
    names = short_paths(known.images[place].name for place in places)
    for at in np.argsort(-gaps, kind="stable")[: min(IMAGES, np.count_nonzero(gaps))]:
        image, texts = known.images[places[at]], (x.captions[places[at]] for x in matches)
        captions = [[(next(texts), float(cider)) for cider in row[:, at]] for row in ciders]
        yield Difference(names[at], image.path, image.captions, captions)
