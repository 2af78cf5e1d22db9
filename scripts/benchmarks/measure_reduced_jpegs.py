"""Scores a model on validation photos of 12 megapixels, decoded whole and reduced.

    python scripts/benchmarks/measure_reduced_jpegs.py data=flickr8k data.root=FOLDER

The photos are enlarged one at a time. On one core it takes a second a photo.
"""

import argparse
import tempfile
from pathlib import Path

from tqdm import tqdm

from benchmarking.photos import enlarge
from phicap import Captioner
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config
from phicap.metrics.scores import Scorer
from phicap.pipelines.config import Config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--run", type=Path, help="in place of `everyday`")
    options = parser.parse_args()
    images = load_captions(Config.parse(compose_config(options.overrides)).data).require("val")
    captioners = [Captioner.load(options.run, {"encoder.reduce_jpegs": x}) for x in (False, True)]
    pairs = []
    with tempfile.TemporaryDirectory() as scratch:
        for image in tqdm(images, disable=None):
            enlarge(image.path, photo := Path(scratch, "photo.jpg"))
            pairs.append([captioner.caption(photo)[0].text for captioner in captioners])
    scorer = Scorer([image.captions for image in images])
    whole, reduced = map(scorer.cider, zip(*pairs, strict=True))
    same = sum(first == second for first, second in pairs)
    print(f"CIDEr-D {whole:.1f} whole, {reduced:.1f} reduced. {same} of {len(pairs)} are the same.")


if __name__ == "__main__":
    main()
