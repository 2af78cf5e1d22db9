"""How often phicap takes two photos for one, and how often it finds a changed copy.

    python scripts/experiments/measure_identity.py FOLDER [FOLDER ...]

It lists every group of copies among the folders' photos, to be judged by eye, and does the same
for distinct generated scenes, where every group is a false match.
"""

import io
import random
from argparse import ArgumentParser, RawTextHelpFormatter
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from phicap.data.copies import copy_groups
from phicap.data.folders import images_in
from phicap.data.identity import identify
from phicap.data.images import open_image
from phicap.data.scenes import render, sample_scene

SAMPLE = 500


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "saved again at JPEG quality 90": lambda image: jpeg(image, 90),
    "saved again at JPEG quality 50": lambda image: jpeg(image, 50),
    "halved, at quality 75": lambda image: jpeg(image.reduce(2), 75),
    "stretched to 640×480, at quality 75": lambda image: jpeg(image.resize((640, 480)), 75),
}


def groups_of_copies(paths: Sequence[Path]) -> list[list[Path]]:
    members = defaultdict(list)
    for path, group in zip(paths, copy_groups(identify(paths)), strict=True):
        members[group].append(path)
    return [group for group in members.values() if len(group) > 1]


def report(name: str, paths: Sequence[Path], scratch: Path) -> None:
    groups = groups_of_copies(paths)
    print(f"{len(paths):,} {name}: {len(groups)} groups of copies")
    for group in groups:
        print("  " + " = ".join(path.name for path in group))
    originals = random.Random(0).sample(paths, min(SAMPLE, len(paths)))
    for number, (label, change) in enumerate(CHANGES.items()):
        copies = [scratch / f"{name}-{number}-{at}.png" for at in range(len(originals))]
        for original, copy in zip(originals, copies, strict=True):
            change(open_image(original)).save(copy, compress_level=1)
        numbers = copy_groups(identify([*originals, *copies]))
        found = numbers[: len(originals)] == numbers[len(originals) :]
        print(f"  {label}: {found.mean():.1%} of {len(found)} are found")


def distinct_scenes(count: int, folder: Path) -> list[Path]:
    paths: dict[object, Path] = {}
    rng = random.Random(0)
    while len(paths) < count:
        scene = sample_scene(rng)
        if scene.shapes not in paths:
            paths[scene.shapes] = folder / f"scene-{len(paths)}.png"
            render(scene).save(paths[scene.shapes])
    return list(paths.values())


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--scenes", type=int, default=10_000)
    options = parser.parse_args()
    photos = [folder / name for folder in options.folders for name in images_in(folder)]
    with TemporaryDirectory() as scratch:
        report("photos", photos, Path(scratch))
        report("scenes", distinct_scenes(options.scenes, Path(scratch)), Path(scratch))


if __name__ == "__main__":
    main()
