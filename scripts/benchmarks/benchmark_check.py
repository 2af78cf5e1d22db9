"""Processor seconds a photo for `phicap check`, once loaded, and against its detector alone.

    python scripts/benchmarks/benchmark_check.py PHOTO CAPTION [PHOTO CAPTION]...

Each photo is checked by itself, on one thread and without the cache. The first is not timed.
"""

import sys
import time
from collections.abc import Sequence

import torch
from PIL import Image

from phicap.checking.checker import Checker


def main(arguments: Sequence[str]) -> None:
    torch.set_num_threads(1)
    checker = Checker.load({"device": "cpu"})
    detector = checker.eyes.detector
    seconds = []
    for path, caption in zip(arguments[::2], arguments[1::2], strict=True):
        image = Image.open(path).convert("RGB")
        started = time.process_time()
        checker.prepare([caption])
        checker.check(checker.eyes.see(image), caption)
        checked = time.process_time()
        detector.encode([detector.pixels(image)])
        seconds.append((checked - started, time.process_time() - checked))
    whole, alone = torch.tensor(seconds[1:]).mean(0).tolist()
    print(f"check {whole:.2f} s, the detector alone {alone:.2f} s, ratio {whole / alone:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 5 or len(sys.argv) % 2 == 0:
        sys.exit(__doc__)
    main(sys.argv[1:])
