"""Trains with one rank and then with two, of one thread each, and times the checkpoints.

    python scripts/benchmarks/benchmark_cluster.py data=flickr8k data.root=FOLDER

Each run is timed from its launch to its exit. The caches are filled first. Run nothing else
meanwhile.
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


def measure(ranks: int, run: Path, overrides: list[str]) -> tuple[float, float]:
    """Returns the seconds of the whole command, and of an epoch with its validation."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, f"--nproc-per-node={ranks}", __file__, str(run), *overrides]
    started = time.monotonic()
    subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, stdout=2, check=True)
    whole, folder = time.monotonic() - started, RunFolder(run)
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
    compare(sys.argv[1:])
