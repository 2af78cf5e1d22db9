"""Bootstrap intervals and paired tests, by resampling images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phicap.metrics.statistics import Array, Statistics

SAMPLES_PER_PASS = 100


@dataclass(frozen=True)
class Estimate:
    mean: float
    """Over the seeds, on all images."""
    std: float | None
    """The sample deviation over the seeds, or None for one seed."""
    interval: tuple[float, float]
    """The mean's 95% interval. It reflects the choice of images, not of seeds."""
    p: float | None
    """Two-sided, for the gap to the first group, or None for that group."""


def bootstrap(
    groups: Sequence[Sequence[Statistics]], samples: int, seed: int = 0
) -> list[dict[str, Estimate]]:
    """Each group is one system's seeds. All are scored on the same samples of images."""
    images = groups[0][0].images
    rng = np.random.default_rng(seed)
    passes: list[list[dict[str, Array]]] = [[] for _ in groups]
    for start in range(0, samples, SAMPLES_PER_PASS):
        size = min(SAMPLES_PER_PASS, samples - start)
        drawn = rng.multinomial(images, np.full(images, 1 / images), size).astype(float)
        for group, group_passes in zip(groups, passes, strict=True):
            by_seed = _by_seed(group, drawn)
            group_passes.append({name: scores.mean(axis=0) for name, scores in by_seed.items()})

    whole = [_by_seed(group, np.ones((1, images))) for group in groups]
    estimates: list[dict[str, Estimate]] = [{} for _ in groups]
    for row, found in enumerate(estimates):
        for name, seeds in whole[row].items():
            sampled, p = np.concatenate([scores[name] for scores in passes[row]]), None
            low, high = np.percentile(sampled, [2.5, 97.5])
            if row and name in whole[0]:
                first = np.concatenate([scores[name] for scores in passes[0]])
                p = _p_value(float(seeds.mean() - whole[0][name].mean()), sampled - first)
            found[name] = Estimate(
                mean=float(seeds.mean()),
                std=float(seeds.std(ddof=1)) if len(seeds) > 1 else None,
                interval=(float(low), float(high)),
                p=p,
            )
    return estimates


def _by_seed(group: Sequence[Statistics], drawn: Array) -> dict[str, Array]:
    scores = [statistics.sample_scores(drawn) for statistics in group]
    return {name: np.stack([each[name] for each in scores]) for name in scores[0]}


def _p_value(gap: float, sampled_gaps: Array) -> float:
    """How often the sampled gaps, shifted to have no true gap, are as large as the real one."""
    as_large = np.abs(sampled_gaps - gap) >= abs(gap)
    return float((as_large.sum() + 1) / (len(sampled_gaps) + 1))
