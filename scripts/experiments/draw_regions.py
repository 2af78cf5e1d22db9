"""Draws a swell-shrink run's boxes, phrases and captions on one sheet.

example:
  python scripts/experiments/draw_regions.py runs/my-run photos/*.jpg --out regions.png
"""

import math
import sys
import textwrap
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from phicap import Caption, Captioner, PhicapError
from phicap.data.images import open_image

COLUMNS, INCHES, MOST_IMAGES = 4, 4, 200


def draw(panel: Axes, photo: Path, caption: Caption, regions: int) -> None:
    if caption.size is None:
        raise PhicapError("That run's phrases have no boxes. Name one of model=swell_shrink.")
    (width, height), image = caption.size, open_image(photo)
    image.thumbnail((100 * INCHES, 100 * INCHES))
    panel.imshow(image, extent=(0, width, height, 0))
    for rank, phrase in enumerate(caption.phrases[:regions]):
        x1, y1, x2, y2 = phrase.box or (0, 0, width, height)
        colour, label = f"C{rank}", f"{phrase.confidence:.2f} {phrase.text}"
        box = Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour, lw=2, label=label)
        panel.add_patch(box)
    if caption.phrases:
        panel.legend(loc="upper left", bbox_to_anchor=(0, 0), fontsize=9, frameon=False)
    panel.set_title(textwrap.fill(caption.text, 42), fontsize=10)


def main() -> int:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--regions", type=int, default=6, help="for each photo; default: 6")
    parser.add_argument("--out", type=Path, default=Path("regions.png"))
    options = parser.parse_args()
    if len(options.photos) > MOST_IMAGES:
        parser.error(f"A sheet holds {MOST_IMAGES} photos at most.")
    columns = min(COLUMNS, len(options.photos))
    rows = math.ceil(len(options.photos) / columns)
    figure = Figure((columns * INCHES, rows * (INCHES + 2)), layout="constrained")
    try:
        captions = Captioner.load(options.run).caption(options.photos)
        with rc_context({"text.parse_math": False}):
            for at, (photo, caption) in enumerate(zip(options.photos, captions, strict=True)):
                panel = figure.add_subplot(rows, columns, at + 1, xticks=[], yticks=[])
                draw(panel, photo, caption, options.regions)
            figure.savefig(options.out, dpi=100)
    except (PhicapError, OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    print(options.out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
