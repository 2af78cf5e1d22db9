"""Gathers what `compare --report` shows beside the table."""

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
    """Writes the page and the curves. `statistics` and `matches` are by row, and then by seed."""
    histories = [_histories(row.sources) for row in table.rows]
    if curves:
        save_curves(curves, [row.name for row in table.rows], histories)
        log.info("Wrote %s.", curves)
    if page:
        write_comparison_page(page, table, histories, [*_differences(statistics, matches, known)])
        log.info("Wrote %s.", page)


def _histories(sources: Sequence[str]) -> list[list[dict[str, Any]]]:
    return [_history(Path(source)) for source in sources]


def _history(source: Path) -> list[dict[str, Any]]:
    """Returns the model's epochs, then the self-critical ones, whose loss is of another kind."""
    epochs = RunFolder(source).history() if (source / HISTORY).is_file() else []
    model_epochs = [epoch for epoch in epochs if epoch.get("stage") == "model"]
    self_critical_epochs = [
        {"epoch": len(model_epochs) + epoch["epoch"], "val_cider": epoch["val_cider"]}
        for epoch in epochs
        if epoch.get("stage") == SELF_CRITICAL
    ]
    return model_epochs + self_critical_epochs


def _differences(
    statistics: Sequence[Sequence[Statistics]], matches: Sequence[Matched], known: References
) -> Iterator[Difference]:
    """Yields the images on which the rows' CIDEr-D differs most, or the seeds' in a lone row."""
    if not statistics[0][0].overlaps:
        return
    ciders = [_ciders(row) for row in statistics]
    compared = [row.mean(axis=0) for row in ciders] if len(ciders) > 1 else ciders[0]
    gaps = np.ptp(compared, axis=0)
    widest = np.argsort(-gaps, kind="stable")[: min(IMAGES, np.count_nonzero(gaps))]
    places = list(matches[0].captions)
    names = short_paths(known.images[place].name for place in places)
    for column in widest:
        place = places[column]
        image = known.images[place]
        texts = iter([matched.captions[place] for matched in matches])
        captions = []
        for row in ciders:
            captions.append([(next(texts), float(cider)) for cider in row[:, column]])
        yield Difference(names[column], image.path, image.captions, captions)


def _ciders(seeds: Sequence[Statistics]) -> np.ndarray:
    """Returns CIDEr-D in percent, with a row for each seed and a column for each image."""
    return 100 * np.array([seed.cider for seed in seeds])
