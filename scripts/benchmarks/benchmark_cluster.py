"""Trains with one rank and then with two, of one thread each, and times the checkpoints.

    python scripts/benchmarks/benchmark_cluster.py data=flickr8k data.root=FOLDER

Each job is timed from its launch to its exit. The caches are filled before training. With
`--features` as the first argument, it times `phicap features` instead, into an empty cache each
time. Run nothing else meanwhile.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from phicap.cli.main import main
from phicap.runs.folder import RunFolder
from phicap.training.stage import Stage

SAVES = "saves.json"


def train_timing_saves(run: Path, overrides: list[str]) -> int:
    save, seconds = Stage.save, []

    def timed(*arguments: Any) -> None:
        started = time.monotonic()
        save(*arguments)
        seconds.append(time.monotonic() - started)

    with patch.object(Stage, "save", timed):
        status = main(["train", *overrides, f"run_dir={run}"])
    if os.environ["RANK"] == "0":
        (run / SAVES).write_text(json.dumps(seconds))
    return status


def seconds_as_ranks(ranks: int, program: list[str], **variables: str) -> float:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, f"--nproc-per-node={ranks}", *program]
    variables = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    started = time.monotonic()
    subprocess.run(command, env=variables, stdout=2, check=True)
    return time.monotonic() - started


def compare_features(overrides: list[str]) -> None:
    seconds = []
    for ranks in (1, 2):
        with tempfile.TemporaryDirectory() as cache:
            program = ["-m", "phicap", "features", *overrides]
            seconds.append(seconds_as_ranks(ranks, program, PHICAP_CACHE=cache))
    one, two = seconds
    print(f"One rank: {one:.0f} s. Two ranks: {two:.0f} s, {one / two:.2f}× as fast")


def measure(ranks: int, run: Path, overrides: list[str]) -> tuple[float, float]:
    """Returns the seconds of the whole command, and of an epoch with its validation."""
    whole = seconds_as_ranks(ranks, [__file__, str(run), *overrides])
    folder = RunFolder(run)
    epochs = [epoch["seconds"] for epoch in folder.history()]
    saving = sum(json.loads((run / SAVES).read_text()))
    print(
        f"{ranks} rank(s): {whole:.0f} s in all, {len(epochs)} epochs in {sum(epochs):.0f} s, "
        f"checkpoints {saving:.1f} s ({saving / sum(epochs):.1%} of the epochs), "
        f"validation CIDEr-D {folder.val_cider():.1f}"
    )
    return whole, sum(epochs) / len(epochs)


def compare(overrides: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "phicap", "features", *overrides], stdout=2, check=True)
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # On the disk that runs would lie on.
        one, two = (measure(ranks, Path(scratch, str(ranks)), overrides) for ranks in (1, 2))
    print(f"Two ranks: {one[0] / two[0]:.2f}× as fast in all, {one[1] / two[1]:.2f}× an epoch")


if __name__ == "__main__":
    if "TORCHELASTIC_RUN_ID" in os.environ:
        sys.exit(train_timing_saves(Path(sys.argv[1]), sys.argv[2:]))
    if sys.argv[1:2] == ["--features"]:
        compare_features(sys.argv[2:])
    else:
        compare(sys.argv[1:])
