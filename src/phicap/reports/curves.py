"""Learning curves, for the comparison page and as a figure of their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from phicap.errors import PhicapError
from phicap.reports.page import FIGURE_CREATOR
from phicap.utils.files import replacing

CURVES = {
    "val_cider": "Validation CIDEr-D",
    "val_loss": "Validation loss, bits a token",
    "loss": "Training loss, bits a token",
}
COLOURS = [to_hex(colormaps["tab10"](at)) for at in range(10)]
Dashes = Literal["solid", "dashed", "dotted"]
DASHES: tuple[Dashes, ...] = ("solid", "dashed", "dotted")
Histories = Sequence[Sequence[Sequence[dict[str, Any]]]]
"""For each row of the table and each of its runs, the figures of every epoch."""


class Key(NamedTuple):
    """How a row is drawn."""

    colour: str
    dashes: Dashes


def key_of(row: int) -> Key:
    """Returns a row's colour and dashes. The dashes change when the colours run out."""
    return Key(COLOURS[row % len(COLOURS)], DASHES[row // len(COLOURS) % len(DASHES)])


def drawable(histories: Histories) -> list[str]:
    """Returns the names of the curves for which any run has figures."""
    epochs = [epoch for runs in histories for history in runs for epoch in history]
    return [name for name in CURVES if any(name in epoch for epoch in epochs)]


def draw(axes: Axes, name: str, histories: Histories) -> None:
    """Draws the curve called `name`, with a line for each run in the style of its row."""
    for row, runs in enumerate(histories):
        colour, dashes = key_of(row)
        for history in runs:
            points = [(epoch["epoch"], epoch[name]) for epoch in history if name in epoch]
            if points:
                axes.plot(*zip(*points, strict=True), color=colour, linestyle=dashes, marker=".")
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def save_curves(path: Path, rows: Sequence[str], histories: Histories) -> None:
    """Writes the curves side by side, in the format that the suffix of `path` names."""
    names = drawable(histories)
    if not names:
        raise PhicapError("--curves needs runs that `phicap train` wrote.")
    # A `$` in a row's name starts no formula. Publishers refuse matplotlib's usual Type 3 fonts.
    with rc_context({"text.parse_math": False, "pdf.fonttype": 42}):
        figure = Figure((3.3 * len(names), 2.6 + 0.2 * len(rows)), layout="constrained")
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            draw(axes, name, histories)
            axes.set_ylabel(CURVES[name])
        drawn = [at for at, runs in enumerate(histories) if any(runs)]
        keys = [key_of(row) for row in drawn]
        lines = [Line2D([], [], color=key.colour, linestyle=key.dashes) for key in keys]
        figure.legend(lines, [rows[at] for at in drawn], loc="outside lower center", frameon=False)
        kind = path.suffix[1:].lower()
        metadata = {"Software" if kind == "png" else "Creator": FIGURE_CREATOR}
        with replacing(path.resolve()) as scratch:
            figure.savefig(scratch, format=kind, dpi=200, metadata=metadata)
