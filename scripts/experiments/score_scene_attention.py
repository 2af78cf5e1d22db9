"""How often does a phrase's heat map peak on an object that the phrase names?

    python scripts/experiments/score_scene_attention.py RUN

RUN is a phi-LSTM trained on scenes with model.attention=true. Every phrase of its validation
captions that ends in a shape counts. It is a hit if the middle of its hottest patch lies in the
box of an object of that shape and, if the phrase has one, that colour.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phicap import Captioner, Phrase
from phicap.data.regions import Region
from phicap.data.scene_regions import scene_objects
from phicap.data.scenes import COLOURS, SHAPES
from phicap.data.sources import load_captions
from phicap.pipelines.config import Config
from phicap.runs.folder import RunFolder


def on_named(phrase: Phrase, objects: list[Region]) -> np.ndarray:
    """For each patch, whether its middle lies on an object that the phrase names."""
    *words, last = phrase.text.split()
    named = {last.removesuffix("s"), *(word for word in words if word in COLOURS)}
    middles = (np.arange(side := len(phrase.heat or ())) + 0.5) / side
    found = np.zeros((side, side), bool)
    for left, top, right, bottom in (x.box for x in objects if named <= set(x.text.split())):
        found |= np.outer(
            (top <= middles) & (middles <= bottom), (left <= middles) & (middles <= right)
        )
    return found


def trials(run: Path) -> Iterator[tuple[bool, float]]:
    """For each phrase: whether it is a hit, and how likely a random patch is one."""
    data = Config.parse(RunFolder(run).config()).data
    if data.scenes is None:
        sys.exit(f"{run} was not trained on scenes.")
    images = load_captions(data).require("val")
    captions = Captioner.load(run).caption([image.path for image in images])
    for image, caption in zip(images, captions, strict=True):
        for phrase in caption.phrases:
            if phrase.heat is None:
                sys.exit(f"{run} is no phi-LSTM with model.attention=true.")
            if phrase.text.removesuffix("s").endswith(SHAPES):
                found = on_named(phrase, scene_objects(data.scenes.seed, image.name))
                yield bool(found.flat[np.argmax(phrase.heat)]), float(found.mean())


def main(run: Path) -> None:
    if not (found := list(trials(run))):
        sys.exit(f"No caption of {run} has a phrase that names a shape.")
    hits, chances = zip(*found, strict=True)
    print(
        f"{sum(hits)} of {len(hits)} phrases ({np.mean(hits):.1%}) peak on an object that they "
        f"name. A random patch would for {np.mean(chances):.1%}."
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__)
    else:
        main(Path(sys.argv[1]))
