"""`compare --report`: the table, the learning curves, and the images on which systems differ."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from phicap.reports.comparison import Comparison, Difference
from phicap.reports.curves import CURVES, Histories, draw, drawable, key_of
from phicap.reports.page import bytes_per_photo, data_url, thumbnail, write_page


def write_comparison_page(
    path: Path, table: Comparison, histories: Histories, differences: Sequence[Difference]
) -> None:
    """Writes the page of `compare --report`.

    The plots have no legend. The rows are named in the page's own text, which can show any script.
    """
    allowed = bytes_per_photo(max(len(differences), 1))
    write_page(
        path,
        "comparison.html",
        table=table,
        keys=list(map(key_of, range(len(table.rows)))),
        plots={CURVES[name]: _plot(name, histories) for name in drawable(histories)},
        differences=[(image, thumbnail(image.photo, allowed)) for image in differences],
    )


def _plot(name: str, histories: Histories) -> str:
    """Returns the URL of an SVG plot of the curve called `name`."""
    figure = Figure((4.2, 3), layout="constrained")
    draw(figure.subplots(), name, histories)
    file = io.BytesIO()
    figure.savefig(file, format="svg")
    return data_url("image/svg+xml", file.getvalue())
