"""The CUDA tests and benchmarks, within ten minutes. It needs the `dev` extra, and no download.

    python scripts/benchmarks/check_gpu.py

Each model trains on generated scenes. The table has its speed, and how often a step waits for the
GPU, as torch's own debug mode counts. `--device cpu` tries the script itself.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from argparse import ArgumentParser, RawTextHelpFormatter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import phicap
from phicap.runs.folder import RunFolder
from phicap.training import loop
from phicap.training.step import train_step
from phicap.utils.cpus import allowed_cpus

ROOT = Path(__file__).parents[2]
TEST_SECONDS, ALL_SECONDS, SECONDS_FOR_A_RUN = 300, 600, 60
RUNS: dict[str, dict[str, Any]] = {
    "flat": {"model": "flat"},
    "phi-LSTM": {},
    "phi-LSTM, attention": {"model.attention": True},
    "the same, deterministic": {"model.attention": True, "train.deterministic": True},
    "Transformer": {"model": "transformer"},
    "flat, with its encoder": {"model": "flat", "encoder.train": "all"},
    "swell-shrink": {"model": "swell_shrink", "model.swell.epochs": 2},
    "the same, by regression": {"model": "swell_shrink", "model.swell.name": "regression"},
}


def tests_pass() -> bool:
    workers = str(min(6, allowed_cpus()))
    call = [sys.executable, "-m", "pytest", "-q", "-n", workers, "-k", "cuda or devices"]
    try:
        return subprocess.run(call, cwd=ROOT, timeout=TEST_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The tests did not end in {TEST_SECONDS} seconds.")
        return False


def measured(config: dict[str, Any], device: str, folder: Path) -> str:
    step, waits, on_gpu = train_step, [], device == "cuda"

    def counting(*arguments: Any) -> Any:
        with warnings.catch_warnings(record=True, action="always") as caught:
            if on_gpu:
                torch.cuda.set_sync_debug_mode("warn")
            loss = step(*arguments)
            if on_gpu:
                torch.cuda.set_sync_debug_mode("default")
        waits.append(sum("synchronizing" in str(each.message) for each in caught))
        return loss

    short = {
        "train.epochs": 2,
        "train.monitor": "loss",
        "data.scenes.train": 2000 if on_gpu else 40,
    }
    without_meteor = patch.dict("os.environ", PATH="")
    with patch.object(loop, "train_step", counting), without_meteor:
        run = RunFolder(phicap.train(short | config | {"device": device, "run_dir": folder}))
    usual = sorted(waits)[len(waits) // 2]
    waited = f"{usual}, at most {max(waits)}" if on_gpu else "no GPU"
    return f"{run.history()[-1]['captions_per_second']:,.0f} | {waited}"


def main(device: str) -> int:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU.")
    started, passed = time.monotonic(), device != "cuda" or tests_pass()
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"\ntorch {torch.__version__}, {name}")
    print("\n| Model | Captions a second | Waits a step |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for at, (name, config) in enumerate(RUNS.items()):
            try:
                if time.monotonic() - started > ALL_SECONDS - SECONDS_FOR_A_RUN:
                    raise TimeoutError("there is no time left for it")
                cells = measured(config, device, Path(scratch, str(at)))
            except Exception as error:  # One fault must not hide the others.
                cells, passed = f"failed | {error!r}", False
            print(f"| {name} | {cells} |", flush=True)
    return int(not passed)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    sys.exit(main(parser.parse_args().device))
