"""Of the validation scenes' objects, the share that a swell-shrink run boxes and names.

One counts if a region that the run reads has an IoU of 0.5 with it, and names its colour and shape.

example:
  phicap train model=swell_shrink run_dir=runs/scenes
  python scripts/experiments/score_scene_objects.py runs/scenes
"""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import torch
from torchvision.ops import box_iou

from phicap import Captioner, PhicapError, Phrase
from phicap.data.regions import Region
from phicap.data.scene_regions import scene_objects
from phicap.data.scenes import SIDE
from phicap.data.sources import load_captions
from phicap.pipelines.config import Config
from phicap.runs.folder import RunFolder


def finds(phrase: Phrase, thing: Region) -> bool:
    colour, shape = thing.text.split()[-2:]
    if phrase.box is None or not {colour, shape} <= set(phrase.text.split()):
        return False
    return bool(box_iou(torch.tensor([phrase.box]), SIDE * torch.tensor([thing.box])) >= 0.5)


def found_objects(run: Path) -> list[bool]:
    captioner, data = Captioner.load(run), Config.parse(RunFolder(run).config()).data
    if data.scenes is None:
        raise PhicapError(f"{run} was not trained on scenes.")
    images = load_captions(data).require("val")
    return [
        any(finds(phrase, thing) for phrase in caption.phrases)
        for image, caption in zip(images, captioner.caption(x.path for x in images), strict=True)
        for thing in scene_objects(data.scenes.seed, image.name)
    ]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    try:
        found = found_objects(parser.parse_args().run)
    except PhicapError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"{sum(found)} of {len(found)} objects: {sum(found) / len(found):.1%}")
