"""Rebuilds the bundled photo model: experiment=best_flickr8k, without its consensus reranking.

    python scripts/assets/build_photo_model.py data.root=FOLDER [data.features=FILE.npz]

The overrides are those of `phicap train`. A finished run with this config in `run_dir` is used
as it is. The weights are stored in float16, which halves them, and are scored as stored.
Reranking would need Flickr8k's captions, which may not be shipped.

With model.attention=false, it rebuilds the model that fine-tuning without attention starts from.
"""

import logging
import shutil
import sys
import tempfile
from pathlib import Path

from safetensors.torch import save

from phicap.cli.output import print_metrics
from phicap.launch.overrides import compose_config
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import evaluate
from phicap.pipelines.fine_tuning import bundled_model
from phicap.pipelines.train import train
from phicap.runs.folder import HISTORY, RECORD, VOCABULARY, WEIGHTS, RunFolder
from phicap.utils.files import write_json
from phicap.utils.settings import with_values

MAX_BYTES = 15_000_000
WITHOUT_LOCAL_PATHS = {
    "data.root": "data/flickr8k",
    "data.captions": None,
    "data.images": None,
    "data.features": None,
    "encoder.weights": None,
    "run_dir": None,
}


def main(overrides: list[str]) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("phicap").setLevel(logging.INFO)
    run = train(Config.parse(compose_config(["experiment=best_flickr8k", *overrides]))).folder
    attention = run.config()["model"]["attention"]
    place, other = bundled_model(attention), bundled_model(not attention)

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        bundle.mkdir()
        for name in (VOCABULARY, HISTORY):
            shutil.copy(run.path / name, bundle)
        config = with_values(run.config(), {"search.consensus": 0.0})
        RunFolder(bundle).write_config(config)
        # The commands that started it hold local paths.
        write_json(bundle / RECORD, {x: y for x, y in run.record().items() if x != "starts"})
        halved = {name: weights.half() for name, weights in run.weights().items()}
        (bundle / WEIGHTS).write_bytes(save(halved))
        print_metrics(evaluate(bundle, "val", {})[0])
        (bundle / "captions-val.json").unlink()
        RunFolder(bundle).write_config(with_values(config, WITHOUT_LOCAL_PATHS))

        size = sum(path.stat().st_size for path in bundle.iterdir())
        if (both := size + sum(path.stat().st_size for path in other.glob("*"))) > MAX_BYTES:
            sys.exit(f"The two models take {both:,} bytes, and at most {MAX_BYTES:,} are allowed.")
        shutil.copytree(bundle, place, dirs_exist_ok=True)
    print(f"Wrote {size / 1e6:.1f} MB to {place}")


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    else:
        main(sys.argv[1:])
