"""One table of runs on one data set: scores, invented objects, parameters and seconds a photo.

    python scripts/benchmarks/benchmark_models.py data=coco data.root=FOLDER --instances FILE \\
        --row Flat RUN --row SmolVLM hf:NAME search.split_images=false

A row may name several runs with commas between them, such as one for each seed. It then has their
mean scores, and the first one's parameters and seconds.

The parameters are all that are loaded to caption a photo, the encoder's too. The seconds are the
processor's, once all is loaded, for one photo at a time on one thread.

These commands make the tables in docs/results.md. DATA is `data=coco data.root=FOLDER`, and BEST is
`experiment=best_coco encoder.precision=bfloat16`. Each of the first four is run again with
`seed=2`, into a folder whose name ends in 2.

    phicap train DATA BEST seed=1 run_dir=flat model=flat
    phicap train DATA BEST seed=342 run_dir=transformer model=transformer
    phicap train DATA BEST seed=1 run_dir=phi
    phicap train DATA BEST seed=1 run_dir=swell model=swell_shrink search.check=false \\
        self_critical.epochs=0 model.swell.regression.box_photos=0
    phicap train DATA seed=1 run_dir=lm model=lm encoder=siglip_base
    python scripts/benchmarks/benchmark_models.py DATA --instances FILE --split test --spice \\
        --row Flat flat,flat2 \\
        --row Transformer transformer,transformer2 search.consensus=3 \\
        --row phi-LSTM phi,phi2 \\
        --row Swell-shrink swell,swell2 \\
        --row lm lm search.bs=20 search.consensus=2 search.consensus_word_penalty=0.04 \\
        --row SmolVLM-256M hf:HuggingFaceTB/SmolVLM-256M-Instruct search.split_images=false \\
            search.beams_per_batch=16 encoder.batch_size=16 \\
            search.prompt="Write a very short caption for this photo, in ten words or fewer."
"""

import gc
import logging
import os
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import torch
from benchmark_everyday import seconds_each

import phicap
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.arguments import override_values
from phicap.launch.overrides import compose_config
from phicap.metrics import METRICS
from phicap.utils.settings import parse_settings

SCORES = {key: METRICS[key] for key in ("bleu_4", "meteor", "cider")} | {"chair_s": "CHAIRs"}


def cost(run: str, overrides: dict[str, Any], photos: Sequence[Path]) -> tuple[int, float]:
    """Parameters, and seconds a photo, from a process that holds no other model."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_cost, run, overrides, photos).result()


def _cost(run: str, overrides: dict[str, Any], photos: Sequence[Path]) -> tuple[int, float]:
    torch.set_num_threads(1)
    captioner = phicap.Captioner.load(run, overrides | {"device": "cpu"})

    def caption(path: str) -> str:
        os.environ["PHICAP_CACHE"] = mkdtemp(dir=caches)  # Or a hub model would only look it up.
        return captioner.caption(path)[0].text

    # The table has no place for the caption that is printed.
    with TemporaryDirectory() as caches, redirect_stdout(None):
        seconds = seconds_each(caption, list(map(str, photos)))
    gc.collect()
    # A run's parts share no parent module: it may have an encoder, a swell and a detector.
    weights = [x for x in gc.get_objects() if type(x) is torch.nn.Parameter and not x.is_meta]
    return sum(x.numel() for x in weights), seconds


def mean_cell(values: Sequence[Any]) -> str:
    return "n/a" if None in values else f"{fmean(values):.1f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", nargs="+", metavar="data.KEY=VALUE")
    add("--row", nargs="+", action="append", required=True, help="NAME RUN[,RUN] [KEY=VALUE ...]")
    add("--instances", type=Path, nargs="+", default=[], help="as for `phicap eval`")
    add("--synonyms", type=Path, help="likewise")
    add("--spice", action="store_true", help="likewise")
    add("--split", choices=["val", "test"], default="val")
    add("--photos", type=int, default=20, help="how many of the split's are timed")
    options = parser.parse_args(arguments)
    if options.photos < 1 or min(map(len, options.row)) < 2:
        parser.error("Each --row needs a name and a run, and --photos must be 1 or more.")
    data = parse_settings(DataSettings, compose_config(options.data)["data"], "data")
    photos = [image.path for image in load_captions(data).require(options.split)[: options.photos]]
    extras = {"instances": options.instances, "synonyms": options.synonyms, "spice": options.spice}
    columns = SCORES | ({"spice": "SPICE"} if options.spice else {})

    print(f"| Model | {' | '.join(columns.values())} | Parameters, millions | Seconds a photo |")
    print("|---" * (len(columns) + 3) + "|")
    for name, listed, *own in options.row:
        runs = listed.split(",")
        overrides = override_values([*options.data, *own])
        seeds = [phicap.evaluate(run, options.split, overrides, **extras) for run in runs]
        cells = [mean_cell([scores.get(key) for scores in seeds]) for key in columns]
        weights, seconds = cost(runs[0], override_values(own), photos)
        print(f"| {name} | {' | '.join(cells)} | {weights / 1e6:.1f} | {seconds:.2f} |")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        main()
    except phicap.PhicapError as error:
        raise SystemExit(f"error: {error}") from error
