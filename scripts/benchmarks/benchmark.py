"""Times phicap, tutorial baselines and a large matrix product on the same CPU cores.

    python scripts/benchmarks/benchmark.py data=flickr8k data.root=FOLDER [--only JOB…]

On two cores it takes about 18 minutes once the features are cached. It needs Linux and, for
pycocoevalcap, Java. Run nothing else meanwhile.

Each side has a process of its own. A job under 25 seconds is repeated, and its median counts. The
"share" is that of a large matrix product's rate, counting only products that the job must do.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarking import jobs
from benchmarking.timing import Job, Measure, apart, measure
from phicap.errors import PhicapError
from phicap.training.settings import product_type
from phicap.utils.devices import limit_threads

JOBS = ("flat-epoch", "phi-epoch", "flat-search", "phi-search", "scores", "features", "caption")
MODELS = {"flat": "flat", "phi": "phi_lstm"}
COLUMNS = (
    *("Job", "phicap", "Baseline", "Times as fast", "Product's rate", "Share of it"),
    *("Memory", "Baseline's", "At a tenth", "Ratio of times", "Same results"),
)


def variants(name: str, setting: jobs.Setting) -> dict[str, Job]:
    """The rows of a job, which share one baseline."""
    if name.endswith("epoch"):
        auto = str(product_type(setting.config().train, torch.device("cpu"))).removeprefix("torch.")
        epoch = partial(jobs.training, name=MODELS[name.partition("-")[0]])
        return {f"{name}, {x}": partial(epoch, precision=x) for x in sorted({auto, "float32"})}
    single: dict[str, Job] = {
        "flat-search": partial(jobs.search, name="flat", bs=3),
        "phi-search": partial(jobs.search, name="phi_lstm", bp=30, bs=20),
        "scores": jobs.scoring,
        "features": jobs.extraction,
        "caption": jobs.first_caption,
    }
    return {name: single[name]}


def cells(ours: Measure, theirs: Measure, tenth: Measure | None) -> Iterator[str]:
    yield from (f"{each.seconds:.3g} s" for each in (ours, theirs))
    yield f"{theirs.seconds / ours.seconds:.2f}"
    if ours.operations and ours.rate:
        yield f"{ours.rate / 1e9:.0f} GFLOP/s"
        yield f"{ours.operations / ours.seconds / ours.rate:.0%}"
    else:
        yield from ("", "")
    yield from (f"{each.gigabytes:.2f} GB" for each in (ours, theirs))
    yield f"{tenth.seconds:.2g} s, {tenth.gigabytes:.2f} GB" if tenth else ""
    yield f"{ours.seconds / tenth.seconds:.1f}" if tenth else ""
    same = [x == y for x, y in zip(ours.result or (), theirs.result or (), strict=True)]
    yield f"{sum(same):,} of {len(same):,}" if same else ""


def benchmark(setting: jobs.Setting, names: list[str], photos: int) -> None:
    searching = [model for name, model in MODELS.items() if f"{name}-search" in names]
    apart(jobs.prepare, setting, searching, photos if "features" in names else 1)
    limit_threads()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    for name in names:
        rows = variants(name, setting)
        theirs = apart(measure, next(iter(rows.values())), replace(setting, baseline=True))
        for label, job in rows.items():
            ours = apart(measure, job, setting)
            tenth = None if name == "caption" else apart(measure, job, replace(setting, share=0.1))
            print(f"| {label} | {' | '.join(cells(ours, theirs, tenth))} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for `phicap train`")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--photos", type=int, default=100, help="of 12 megapixels; default: 100")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            setting = jobs.Setting(options.overrides, Path(scratch))
            benchmark(setting, list(options.only), options.photos)
    except PhicapError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
