"""Measures `phicap check` on pairs of a true and a false caption, from SugarCrepe and VALSE.

    python scripts/experiments/measure_foils.py --coco FOLDER --foils FILE --instances FILE

The file has one pair a line, with `source`, `kind`, `image`, `part`, `true` and `false`. `--blind`
gives each pair another pair's photo, which shows how much the words alone give away.
"""

import json
import logging
import random
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import phicap
from phicap.checking.checker import THRESHOLD
from phicap.launch.arguments import override_values
from phicap.utils.files import read_json, read_text

TRUE_SHARE_FLAGGED = 0.1
A_PERSON = "There is a person."
PLAIN_TO_SEE = 0.02
"""A person whose box takes less of the photo than this counts neither for nor against."""


class Pair(NamedTuple):
    source: str
    kind: str
    photo: Path
    true: str
    false: str


def read_pairs(foils: Path, coco: Path, part: str) -> list[Pair]:
    rows = (json.loads(line) for line in read_text(foils).splitlines())
    return [
        Pair(row["source"], row["kind"], coco / row["image"], row["true"], row["false"])
        for row in rows
        if row["part"] == part
    ]


def supports_of(cases: Sequence[tuple[Path, str]], options: dict[str, Any]) -> np.ndarray:
    """Returns each caption's support. One that could not be checked gets 0."""
    distinct = sorted(set(cases))
    photos, captions = map(list, zip(*distinct, strict=True))
    checked = phicap.check(photos, captions, **options)
    supports = {case: result.support or 0.0 for case, result in zip(distinct, checked, strict=True)}
    return np.array([supports[case] for case in cases])


def table(pairs: Sequence[Pair], true: np.ndarray, false: np.ndarray) -> Iterator[str]:
    """Yields a row for each kind. A tie does not count as the true caption ranking first."""
    names = np.array([f"{pair.source}, {pair.kind}" for pair in pairs])
    is_sugarcrepe = np.array([pair.source == "sugarcrepe" for pair in pairs])
    line = np.quantile(true[is_sugarcrepe], TRUE_SHARE_FLAGGED, method="lower")
    yield (
        f"| Pairs | Count | True ranks first | False under {line:.2f} "
        f"| False under {THRESHOLD} | True under {THRESHOLD} |"
    )
    yield "|---" * 6 + "|"
    rows = {"sugarcrepe": is_sugarcrepe} | {name: names == name for name in sorted(set(names))}
    for name, chosen in rows.items():
        shares = true > false, false < line, false < THRESHOLD, true < THRESHOLD
        figures = " | ".join(f"{100 * share[chosen].mean():.1f}%" for share in shares)
        yield f"| {name} | {chosen.sum()} | {figures} |"


def calibration(true: np.ndarray, false: np.ndarray) -> Iterator[str]:
    """Yields how often captions are true in each band of support, were a third of them false."""
    edges = np.linspace(0, 1, 6)
    trues, falses = (np.histogram(supports, edges)[0] for supports in (true, false))
    shares = trues / np.maximum(trues + falses / 2, 1)
    bands = (f"{low:.1f} to {high:.1f}" for low, high in pairwise(edges))
    yield f"| Support | {' | '.join(bands)} |"
    yield "|---" * len(edges) + "|"
    yield f"| True | {' | '.join(f'{share:.0%}' for share in shares)} |"


def people(photos: Sequence[Path], instances: Path, options: dict[str, Any]) -> Iterator[str]:
    content = read_json(instances)
    (person,) = (kind["id"] for kind in content["categories"] if kind["name"] == "person")
    images = {image["id"]: image for image in content["images"]}
    largest: dict[str, float] = {}
    for box in (box for box in content["annotations"] if box["category_id"] == person):
        image = images[box["image_id"]]
        share = box["bbox"][2] * box["bbox"][3] / (image["width"] * image["height"])
        name = Path(image["file_name"]).name
        largest[name] = max(share, largest.get(name, 0))
    flagged = supports_of([(photo, A_PERSON) for photo in photos], options) < THRESHOLD
    shares = np.array([largest.get(photo.name, -1) for photo in photos])
    for name, chosen in {"without": shares < 0, "with": shares >= PLAIN_TO_SEE}.items():
        figure = f"{100 * flagged[chosen].mean():.1f}% of the {chosen.sum()} photos"
        yield f'"{A_PERSON}" is flagged on {figure} {name} one.'


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--foils", type=Path, required=True)
    parser.add_argument("--instances", type=Path, help="also measures a claim of a person")
    parser.add_argument("--part", choices=["dev", "test"], default="dev")
    parser.add_argument("--model", metavar="hf:NAME", help="as for `phicap check`")
    parser.add_argument("--limit", type=int, metavar="N", help="measures a sample of N pairs")
    parser.add_argument("--blind", action="store_true")
    given = parser.parse_args(arguments)
    options = {"overrides": override_values(given.overrides), "model": given.model}
    rng = random.Random(0)
    pairs = read_pairs(given.foils, given.coco, given.part)
    pairs = rng.sample(pairs, given.limit) if given.limit else pairs
    photos = sorted({pair.photo for pair in pairs})
    if given.blind:
        order = rng.sample(photos, len(photos))
        others = dict(zip(order, order[1:] + order[:1], strict=True))
        pairs = [pair._replace(photo=others[pair.photo]) for pair in pairs]
    cases = [(pair.photo, caption) for pair in pairs for caption in (pair.true, pair.false)]
    true, false = supports_of(cases, options).reshape(-1, 2).T
    print(*table(pairs, true, false), "", *calibration(true, false), sep="\n")
    if given.instances:
        print("", *people(photos, given.instances, options), sep="\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
