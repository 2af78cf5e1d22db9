"""Intervals and paired tests, over the choice of images and, where there are several, of seeds.

Images are resampled. Seeds are too few for that, so their variance enters a t test. The noise of
one seed on one image is part of both variances, and it is counted once, as in a quasi-F test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phicap.metrics.statistics import Array, Statistics

SAMPLES_PER_PASS = 100


@dataclass(frozen=True)
class Estimate:
    """One score of one system, with how sure it is."""

    mean: float
    """The mean over the seeds of the score on all images."""
    std: float | None
    """The sample deviation over the seeds, or None for one seed."""
    interval: tuple[float, float]
    """The mean's 95% interval."""
    p: float | None
    """The two-sided p-value of the gap to the first system, or None for the first system."""


class Seeds(NamedTuple):
    """One score of one system, for each of its seeds."""

    whole: Array
    """The score on all images, of shape (seeds,)."""
    sampled: Array
    """The score on each sample of the images, of shape (seeds, samples)."""


def bootstrap(
    groups: Sequence[Sequence[Statistics]], samples: int, seed: int = 0
) -> list[dict[str, Estimate]]:
    """Returns each group's estimate of each score. A group holds the seeds of one system.

    All groups are scored on the same samples of images, and tested against the first group.
    """
    systems = _resample(groups, samples, seed)
    estimates = []
    for row, system in enumerate(systems):
        baselines = systems[0] if row > 0 else {}
        estimates.append(
            {name: _estimate(score, baselines.get(name)) for name, score in system.items()}
        )
    return estimates


def _resample(
    groups: Sequence[Sequence[Statistics]], samples: int, seed: int
) -> list[dict[str, Seeds]]:
    """Returns each group's scores on all images, and on samples that are drawn with replacement."""
    images = groups[0][0].images
    rng = np.random.default_rng(seed)
    passes_by_group: list[list[dict[str, Array]]] = [[] for _ in groups]
    for start in range(0, samples, SAMPLES_PER_PASS):
        size = min(SAMPLES_PER_PASS, samples - start)
        drawn = rng.multinomial(images, np.full(images, 1 / images), size).astype(float)
        for group, passes in zip(groups, passes_by_group, strict=True):
            passes.append(_by_seed(group, drawn))

    systems = []
    for group, passes in zip(groups, passes_by_group, strict=True):
        system = {}
        for name, whole in _by_seed(group, np.ones((1, images))).items():
            sampled = np.hstack([scores[name] for scores in passes])
            system[name] = Seeds(whole[:, 0], sampled)
        systems.append(system)
    return systems


def _by_seed(group: Sequence[Statistics], drawn: Array) -> dict[str, Array]:
    """Returns a (seeds, samples) array for each score that all of the group's seeds have."""
    by_seed = [statistics.sample_scores(drawn) for statistics in group]
    stacked = {}
    for name in by_seed[0]:
        if all(name in scores for scores in by_seed):
            stacked[name] = np.stack([scores[name] for scores in by_seed])
    return stacked


def _estimate(score: Seeds, baseline: Seeds | None) -> Estimate:
    """Returns the score's mean and interval, with a test against `baseline` if there is one."""
    mean = float(score.whole.mean())
    p = None if baseline is None else _p_value(score, baseline)
    if len(score.whole) == 1:
        low, high = np.percentile(score.sampled, [2.5, 97.5])
        return Estimate(mean, None, (float(low), float(high)), p)
    from scipy.special import stdtrit

    error, freedom = _standard_error([score], score.sampled.mean(0))
    half = float(stdtrit(freedom, 0.975)) * error
    return Estimate(mean, float(score.whole.std(ddof=1)), (mean - half, mean + half), p)


def _p_value(score: Seeds, baseline: Seeds) -> float:
    """Returns the two-sided p-value of the gap between two systems' means."""
    gap = float(score.whole.mean() - baseline.whole.mean())
    sampled_gaps = score.sampled.mean(0) - baseline.sampled.mean(0)
    if len(score.whole) == len(baseline.whole) == 1:
        # How often the sampled gaps, shifted to have no true gap, are as large as the real one.
        return float((np.sum(abs(sampled_gaps - gap) >= abs(gap)) + 1) / (len(sampled_gaps) + 1))
    from scipy.special import stdtr

    error, freedom = _standard_error([score, baseline], sampled_gaps)
    return float(2 * stdtr(freedom, -abs(gap) / error)) if error else float(gap == 0)


def _standard_error(systems: Sequence[Seeds], sampled: Array) -> tuple[float, float]:
    """Returns the standard error of a mean or a gap, and Satterthwaite's degrees of freedom.

    `systems` holds one system for a mean and two for a gap, whose seeds' variances are pooled.
    `sampled` is that mean or gap on each sample of the images.
    """
    freedom = sum(len(system.whole) - 1 for system in systems)
    scale = sum(1 / len(system.whole) for system in systems) / freedom
    seed_variance = scale * sum(
        np.square(system.whole - system.whole.mean()).sum() for system in systems
    )
    # The noise of single seeds on single images is in the seeds' and in the images' variance.
    shared_variance = scale * sum(
        (system.sampled - system.sampled.mean(0)).var(axis=1).sum() for system in systems
    )
    variance = seed_variance + max(0, sampled.var() - shared_variance)
    error = float(np.sqrt(variance))
    # Seeds that happen to agree are no surer than their noise on single images allows.
    unsure_variance = max(seed_variance, min(shared_variance, variance))
    if unsure_variance == 0:
        return error, np.inf
    return error, freedom * (variance / unsure_variance) ** 2
