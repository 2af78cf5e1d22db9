"""`compare --report`: the table, the learning curves, and the images on which systems differ."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phicap.reports.comparison import Comparison, Difference
from phicap.reports.page import data_url, thumbnail, write_page

CURVES = {
    "val_cider": "Validation CIDEr-D",
    "val_loss": "Validation loss, bits a token",
    "loss": "Training loss, bits a token",
}
COLOURS = [to_hex(colormaps["tab10"](at)) for at in range(10)]
DASHES = ("solid", "dashed", "dotted")
History = Sequence[dict[str, Any]]


class Key(NamedTuple):
    """How a row is drawn. Its name is only in the page's own text, which any script can show."""

    colour: str
    dashes: str


def write_comparison_page(
    path: Path,
    table: Comparison,
    histories: Sequence[Sequence[History]],
    differences: Sequence[Difference],
) -> None:
    """`histories` has each row's runs' epochs."""
    places = (divmod(at, len(COLOURS)) for at in range(len(table.rows)))
    keys = [Key(COLOURS[colour], DASHES[round_ % len(DASHES)]) for round_, colour in places]
    plots = {title: _plot(name, histories, keys) for name, title in CURVES.items()}
    write_page(
        path,
        "comparison.html",
        table=table,
        keys=keys,
        plots={title: plot for title, plot in plots.items() if plot},
        differences=[(x, thumbnail(x.photo, len(differences))) for x in differences],
    )


def _plot(name: str, histories: Sequence[Sequence[History]], keys: list[Key]) -> str | None:
    figure = Figure((4.2, 3), layout="constrained")
    axes = figure.subplots()
    for runs, key in zip(histories, keys, strict=True):
        for history in runs:
            if points := [(epoch["epoch"], epoch[name]) for epoch in history if name in epoch]:
                epochs, values = zip(*points, strict=True)
                axes.plot(epochs, values, color=key.colour, linestyle=key.dashes, marker=".")
    if not axes.lines:
        return None
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(file := io.BytesIO(), format="svg")
    return data_url("image/svg+xml", file.getvalue())
