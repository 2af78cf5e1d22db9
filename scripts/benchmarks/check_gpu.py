"""The CUDA tests and benchmarks, within ten minutes. It needs the `dev` extra, and no download.

    python scripts/benchmarks/check_gpu.py

Each model trains on generated scenes. The table has its speed, and how often a step waits for the
GPU, as torch's own debug mode counts. The language models are tiny, with random weights. Then
phi-LSTM trains for an epoch of COCO's size, on generated captions and features.
`--device cpu` tries the script itself.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import ArgumentParser, RawTextHelpFormatter
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import phicap
from benchmarking.generated import write_table
from phicap.runs.folder import RunFolder
from phicap.training import loop
from phicap.training.step import train_step
from phicap.utils.cpus import allowed_cpus

ROOT = Path(__file__).parents[2]
TEST_SECONDS = 180
ALL_SECONDS = 600
SECONDS_FOR_A_RUN = 60
SECONDS_FOR_COCO = 180
COCO_PHOTOS = 123_000
SAVE_TINY_MODELS = """
import sys
from tests import tiny_hub
tiny_hub.save_lm(f"{sys.argv[1]}/gpt2")
tiny_hub.save_t5(f"{sys.argv[1]}/t5")
"""
RUNS: dict[str, dict[str, Any]] = {
    "flat": {"model": "flat"},
    "phi-LSTM": {},
    "phi-LSTM, attention": {"model.attention": True},
    "the same, deterministic": {"model.attention": True, "train.deterministic": True},
    "Transformer": {"model": "transformer"},
    "flat, with its encoder": {"model": "flat", "encoder.train": "all"},
    "swell-shrink": {"model": "swell_shrink", "model.swell.epochs": 2},
    "the same, by regression": {"model": "swell_shrink", "model.swell.name": "regression"},
    "the same, with T5": {
        "model": "swell_shrink",
        "model.swell.name": "regression",
        "model.lm": "t5",
    },
    "a language model": {"model": "lm", "model.lm": "gpt2", "model.phrases": True},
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
        "data.scenes.val": 50 if on_gpu else 4,
    }
    without_meteor = patch.dict("os.environ", PATH="")
    with patch.object(loop, "train_step", counting), without_meteor:
        run = RunFolder(phicap.train(short | config | {"device": device, "run_dir": folder}))
    usual = sorted(waits)[len(waits) // 2]
    waited = f"{usual}, at most {max(waits)}" if on_gpu else "no GPU"
    return f"{run.history()[-1]['captions_per_second']:,.0f} | {waited}"


def coco_epoch(device: str, folder: Path) -> str:
    """It runs apart, so that it can be ended when the time is over."""
    write_table(folder, COCO_PHOTOS if device == "cuda" else 400)
    data = ["data=custom", f"data.root={folder}", f"data.features={folder / 'features.npz'}"]
    keys = ["encoder=external", "train.epochs=1", f"device={device}", f"run_dir={folder / 'run'}"]
    command = [sys.executable, "-m", "phicap", "train", *data, *keys]
    started = time.monotonic()
    without_meteor = os.environ | {"PATH": ""}
    subprocess.run(command, env=without_meteor, stdout=2, timeout=SECONDS_FOR_COCO, check=True)
    (epoch,) = RunFolder(folder / "run").history()
    return (
        f"An epoch of {epoch['step']:,} steps took {epoch['seconds']:.0f} s with its validation, "
        f"at {epoch['captions_per_second']:,.0f} captions a second. The whole command, with an "
        f"empty cache, took {time.monotonic() - started:.0f} s."
    )


def main(device: str) -> int:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU.")
    started, passed = time.monotonic(), device != "cuda" or tests_pass()
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"\ntorch {torch.__version__}, {name}")
    print("\n| Model | Captions a second | Waits a step |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PHICAP_CACHE"] = f"{scratch}/cache"
        subprocess.run([sys.executable, "-c", SAVE_TINY_MODELS, scratch], cwd=ROOT, check=True)
        for at, (name, config) in enumerate(RUNS.items()):
            try:
                if time.monotonic() - started > ALL_SECONDS - SECONDS_FOR_COCO - SECONDS_FOR_A_RUN:
                    raise TimeoutError("there is no time left for it")
                cells = measured(config, device, Path(scratch, str(at)))
            except Exception as error:  # One fault must not hide the others.
                cells, passed = f"failed | {error!r}", False
            print(f"| {name} | {cells} |", flush=True)
        print(f"\n{coco_epoch(device, Path(scratch, 'coco'))}")
    return int(not passed)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    sys.exit(main(parser.parse_args().device))
