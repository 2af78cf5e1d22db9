"""Intervals and paired tests, over the choice of images and, where there are several, of seeds.

Images are resampled. Seeds are too few for that, so their variance enters a t test. Both sources
hold the noise that is one seed's on one image, and it is counted once, as in a quasi-F test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """The mean's 95% interval."""
    p: float | None
    """Two-sided, for the gap to the first group, or None for that group."""


class Seeds(NamedTuple):
    """One score of one system."""

    whole: Array
    """(seeds), on all images."""
    sampled: Array
    """(seeds, samples)"""


def bootstrap(
    groups: Sequence[Sequence[Statistics]], samples: int, seed: int = 0
) -> list[dict[str, Estimate]]:
    """Each group is one system's seeds. All are scored on the same samples of images."""
    images, rng = groups[0][0].images, np.random.default_rng(seed)
    passes = [[_by_seed(group, np.ones((1, images)))] for group in groups]
    for start in range(0, samples, SAMPLES_PER_PASS):
        size = min(SAMPLES_PER_PASS, samples - start)
        drawn = rng.multinomial(images, np.full(images, 1 / images), size).astype(float)
        for group, done in zip(groups, passes, strict=True):
            done.append(_by_seed(group, drawn))
    systems = [
        {x: Seeds(whole[x][:, 0], np.hstack([each[x] for each in sampled])) for x in whole}
        for whole, *sampled in passes
    ]
    return [
        {name: _estimate(x, systems[0].get(name) if row else None) for name, x in system.items()}
        for row, system in enumerate(systems)
    ]


def _by_seed(group: Sequence[Statistics], drawn: Array) -> dict[str, Array]:
    scores = [statistics.sample_scores(drawn) for statistics in group]
    shared = (name for name in scores[0] if all(name in each for each in scores))
    return {name: np.stack([each[name] for each in scores]) for name in shared}


def _estimate(own: Seeds, first: Seeds | None) -> Estimate:
    mean, p = float(own.whole.mean()), first and _p_value(own, first)
    if len(own.whole) == 1:
        low, high = np.percentile(own.sampled, [2.5, 97.5])
        return Estimate(mean, None, (float(low), float(high)), p)
    from scipy.special import stdtrit

    error, freedom = _standard_error([own], own.sampled.mean(0))
    half = float(stdtrit(freedom, 0.975)) * error
    return Estimate(mean, float(own.whole.std(ddof=1)), (mean - half, mean + half), p)


def _p_value(own: Seeds, first: Seeds) -> float:
    gap = float(own.whole.mean() - first.whole.mean())
    sampled_gaps = own.sampled.mean(0) - first.sampled.mean(0)
    if len(own.whole) == len(first.whole) == 1:
        # How often the sampled gaps, shifted to have no true gap, are as large as the real one.
        return float((np.sum(abs(sampled_gaps - gap) >= abs(gap)) + 1) / (len(sampled_gaps) + 1))
    from scipy.special import stdtr

    error, freedom = _standard_error([own, first], sampled_gaps)
    return float(2 * stdtr(freedom, -abs(gap) / error)) if error else float(gap == 0)


def _standard_error(systems: Sequence[Seeds], sampled: Array) -> tuple[float, float]:
    """Of a mean or a gap, with Satterthwaite's degrees of freedom. Seeds' variances are pooled."""
    freedom = sum(len(x.whole) - 1 for x in systems)
    scale = sum(1 / len(x.whole) for x in systems) / freedom
    of_seeds = scale * sum(np.square(x.whole - x.whole.mean()).sum() for x in systems)
    of_both = scale * sum((x.sampled - x.sampled.mean(0)).var(axis=1).sum() for x in systems)
    variance = of_seeds + max(0, sampled.var() - of_both)
    # Seeds that happen to agree are no surer than their noise on single images allows.
    unsure = max(of_seeds, min(of_both, variance))
    return float(np.sqrt(variance)), freedom * (variance / unsure) ** 2 if unsure else np.inf
