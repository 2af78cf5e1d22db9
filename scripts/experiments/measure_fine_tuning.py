"""What fine-tuning `everyday` gains over starting afresh, on a few hundred images.

    python scripts/experiments/measure_fine_tuning.py data=flickr8k data.root=FOLDER
    python scripts/experiments/measure_fine_tuning.py data=scenes

The overrides name the data. Its validation images, on which `everyday` was not trained,
stand for a user's set: the first are trained on, and the last hundred pick the epoch.
"""

import argparse
import csv
import os
import statistics
import tempfile
from pathlib import Path

from phicap.data.sources import load_captions
from phicap.launch.arguments import Overrides
from phicap.launch.inherit import with_inherited
from phicap.launch.overrides import compose_config, config_with, stored_run_values
from phicap.metrics import METRICS
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import evaluate
from phicap.pipelines.train import train
from phicap.runs.shipped import EVERYDAY

VALIDATION_IMAGES = 100
SHOWN = ("bleu_4", "cider")


def write_table(path: Path, overrides: list[str], count: int) -> Path | None:
    """Returns the features file, if the overrides name one."""
    enough = [f"data.scenes.val={count + VALIDATION_IMAGES}"] if "data=scenes" in overrides else []
    data = Config.parse(compose_config([*overrides, *enough])).data
    captions = load_captions(data)
    own = captions.require("val")
    if len(own) < count + VALIDATION_IMAGES:
        raise SystemExit(f"--images must leave {VALIDATION_IMAGES} of the {len(own)} there are.")
    splits = {
        "train": own[:count],
        "val": own[-VALIDATION_IMAGES:],
        "test": captions.splits["test"],
    }
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "caption", "split"])
        for split, images in splits.items():
            table.writerows([os.path.abspath(x.path), y, split] for x in images for y in x.captions)
    return data.features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", metavar="KEY=VALUE")
    parser.add_argument("--images", type=int, default=300, help="to train on")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        features = write_table(scratch / "own.csv", options.overrides, options.images)
        own = {"data.root": name, "data.captions": str(scratch / "own.csv")}
        own |= {"data.features": str(features)} if features else {}
        data = stored_run_values(Overrides.of({"data": "custom", **own}))
        rows = {"`everyday` as it is": [evaluate(EVERYDAY, options.split, data)[0]]}
        for row, start in {"Afresh": None, "`init_from=everyday`": "everyday"}.items():
            rows[row] = []
            for seed in range(1, options.seeds + 1):
                values = own | {
                    "init_from": start,
                    "seed": seed,
                    "encoder": "siglip_base",
                    "run_dir": scratch / f"{start}{seed}",
                }
                overrides = Overrides.of({"data": "custom", **values})
                run = train(Config.parse(config_with(with_inherited(overrides)))).folder
                rows[row].append(evaluate(run.path, options.split, {})[0])
    print(f"| Model | {' | '.join(METRICS[key] for key in SHOWN)} |\n|---|---|---|")
    for row, runs in rows.items():
        print(f"| {row} | {' | '.join(spread([run[key] for run in runs]) for key in SHOWN)} |")


def spread(scores: list[float]) -> str:
    deviation = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.1f}{deviation}"


if __name__ == "__main__":
    main()
