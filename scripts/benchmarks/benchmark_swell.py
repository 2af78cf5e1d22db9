"""Measures how the default swell's time and memory grow with the number of training photos.

    python scripts/benchmarks/benchmark_swell.py [--photos 80000] [--landmarks 2048]

It fits the regression on generated features and shares, and leaves each photo out in turn, as
training does. Each size runs in a process of its own, on one thread.
"""

import argparse
import resource
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from scipy import sparse

from phicap.inputs.batch import feature_column
from phicap.swell.share_regression import RegressionFit

FEATURE_WIDTH = 768
TERMS = 8000
TERMS_OF_A_PHOTO = 40
RIDGE = 0.5
GROWTH = 4


def cost(photos: int, landmarks: int) -> tuple[float, int]:
    """Returns the processor's seconds, and the process's peak memory in the system's unit."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    features = rng.standard_normal((photos, FEATURE_WIDTH), np.float32)
    shares = sparse.random(
        photos, TERMS, TERMS_OF_A_PHOTO / TERMS, dtype=np.float32, random_state=rng
    )
    no_text = sparse.csr_array((0, TERMS), dtype=np.float32)
    started = time.process_time()
    column = feature_column(features, np.arange(photos))
    fitted = RegressionFit(column, sparse.csr_array(shares), no_text, landmarks, RIDGE)
    deque(fitted.left_out(range(photos)), maxlen=0)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--photos", type=int, default=80_000)
    parser.add_argument("--landmarks", type=int, default=2048)
    options = parser.parse_args(arguments)
    sizes = options.photos // GROWTH, options.photos
    costs = []
    for photos in sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            costs.append(pool.submit(cost, photos, options.landmarks).result())
    seconds, memory = (large / small for small, large in zip(*costs, strict=True))
    print(
        f"{sizes[1]:,} photos take {seconds:.1f} times the time of {sizes[0]:,}, "
        f"and {memory:.1f} times the memory."
    )


if __name__ == "__main__":
    main()
