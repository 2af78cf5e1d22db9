"""Measures how time and private memory grow with the data, at a full size and at a tenth of it.

    python scripts/benchmarks/benchmark_scale.py FOLDER [--photos 1000000] [--only shards]

FOLDER gets the generated data and a new cache, which take about 12 GB and stay there. Private
memory is what a job and its child processes hold that is not mapped from a file. A job that passes
the cap is ended. This needs Linux.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarking.generated import write_results, write_shards, write_table

PHICAP = [sys.executable, "-m", "phicap"]
STEPS = 10
FOR_SOME_STEPS = f"""
import os, sys, time
from torch.optim.optimizer import register_optimizer_step_post_hook
from phicap.cli.main import main
times = []
def after_step(*_):
    times.append(time.time())
    if len(times) == {STEPS}:
        print(times[0], flush=True)
        os._exit(0)
register_optimizer_step_post_hook(after_step)
sys.exit(main(sys.argv[1:]) or "Training took too few steps.")
"""
# With so few words, a tenth of the photos has all of them, and both sizes train the same model.
TRAINING_WORDS = 1000
SECONDS_BETWEEN_SAMPLES = 0.05


class Measure(NamedTuple):
    seconds: float
    gigabytes: float


Row = tuple[str, Measure]


def private_bytes(process: int) -> int:
    """Returns the anonymous memory of a process and of all that it has started."""
    with suppress(OSError):  # It may have ended just now.
        found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
        lists = Path(f"/proc/{process}/task").glob("*/children")
        children = [int(child) for file in lists for child in file.read_text().split()]
        return (1024 * int(found[1]) if found else 0) + sum(map(private_bytes, children))
    return 0


def measure(command: Sequence[object], cap: float) -> tuple[Measure, str]:
    """Returns what a command takes, and what it prints."""
    started = time.monotonic()
    peak = 0.0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as notes:
        job = subprocess.Popen(list(map(str, command)), stdout=out, stderr=notes)
        while job.poll() is None:
            peak = max(peak, private_bytes(job.pid) / 1e9)
            if peak > cap:
                job.kill()
                sys.exit(f"It took over {cap} GB: {command}")
            time.sleep(SECONDS_BETWEEN_SAMPLES)
        notes.seek(0)
        out.seek(0)
        if job.returncode:
            sys.exit(notes.read())
        return Measure(time.monotonic() - started, peak), out.read()


def training(name: str, keys: list[str], cap: float) -> Iterator[Row]:
    """Fills the cache, and then trains for some steps. The time is that to the first of them."""
    yield f"{name}: `features`, once", measure([*PHICAP, "features", *keys], cap)[0]
    with tempfile.TemporaryDirectory() as run:
        started = time.time()
        train = [sys.executable, "-c", FOR_SOME_STEPS, "train", *keys, f"run_dir={run}"]
        taken, printed = measure(train, cap)
    yield f"{name}: `train`, to its first step", taken._replace(seconds=float(printed) - started)


def shards(folder: Path, count: int, cap: float) -> Iterator[Row]:
    data = folder / f"shards-{count}"
    if not data.exists():
        write_shards(data, count, TRAINING_WORDS)
    keys = ["data=custom", f"data.root={data}", "encoder=pixels"]
    return training("Tar shards, phi-LSTM", keys, cap)


def table(folder: Path, count: int, cap: float) -> Iterator[Row]:
    data = folder / f"table-{count}"
    if not data.exists():
        write_table(data, count, TRAINING_WORDS)
    keys = ["data=custom", f"data.root={data}", f"data.features={data / 'features.npz'}"]
    return training("A table, flat", [*keys, "encoder=external", "model=flat"], cap)


def score(folder: Path, count: int, cap: float) -> Iterator[Row]:
    data = folder / f"table-{count}"
    if not data.exists():
        write_table(data, count, TRAINING_WORDS)
    results = folder / "results.json"
    write_results(results, count)
    command = [*PHICAP, "score", results, "--references", data / "captions.csv", "--no-meteor"]
    yield "`score --no-meteor`", measure(command, cap)[0]


JOBS: dict[str, Callable[[Path, int, float], Iterator[Row]]] = {
    job.__name__: job for job in (shards, table, score)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--photos", type=int, default=1_000_000)
    parser.add_argument("--cap", type=float, default=8, metavar="GB")
    parser.add_argument("--only", choices=JOBS, nargs="+", default=JOBS)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    cache = Path(tempfile.mkdtemp(prefix="cache-", dir=options.folder))
    os.environ["PHICAP_CACHE"] = str(cache.absolute())
    sizes = options.photos // 10, options.photos
    print(f"| Job | {sizes[0]:,} photos | {sizes[1]:,} photos | Time | Memory |")
    print("|---|---|---|---|---|")
    for job in map(JOBS.__getitem__, options.only):
        both = (job(options.folder, count, options.cap) for count in sizes)
        for (name, tenth), (_, whole) in zip(*both, strict=True):
            cells = [f"{x.seconds:.0f} s, {x.gigabytes:.2f} GB" for x in (tenth, whole)]
            cells += [f"{large / small:.2f}×" for small, large in zip(tenth, whole, strict=True)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
