"""Populations of paired cases with known true differences, for benchmarks/decisions.py."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from abreast.statistics.paired import PASS_RANGE, CaseMeans, PairedSample, infer_range

POPULATION_SIZE = 20_000


def draw_outcomes(rng, probabilities, repeats):
    """Return the case means of `repeats` pass or fail cells for each of `probabilities`."""
    pass_counts = sum(rng.random(probabilities.shape) < probabilities for _ in range(repeats))
    mean = pass_counts / repeats
    variance = mean * (1 - mean) * (repeats / (repeats - 1) if repeats > 1 else np.nan)
    return CaseMeans(mean, mean, mean, variance, np.broadcast_to(float(repeats), mean.shape))


def wrap_scores(scores):
    """Return the case means of one cell for each of `scores`."""
    constants = (np.broadcast_to(value, scores.shape) for value in (np.nan, 1.0))
    return CaseMeans(scores, scores, scores, *constants)


@dataclass
class Population:
    """Two columns' values on each case: pass probabilities, or scores if `is_numeric`."""

    name: str
    baseline: np.ndarray
    candidate: np.ndarray
    is_numeric: bool = False
    value_range: tuple[float, float] | None = PASS_RANGE
    """None if the range is inferred from each sample."""

    @property
    def difference(self):
        return float((self.candidate - self.baseline).mean())

    def draw_indexes(self, rng, shape, cluster_ids=None):
        """Draw cases. A cluster's cases are copies of one, which is the strongest correlation."""
        if cluster_ids is None:
            return rng.integers(len(self.baseline), size=shape)
        indexes = rng.integers(len(self.baseline), size=(*shape[:-1], cluster_ids[-1] + 1))
        return indexes[..., cluster_ids]

    def draw_sample(self, rng, indexes, repeats=1, cluster_ids=None):
        """Generate answers to the cases at `indexes`: of one run, if the range is inferred."""
        sides = [
            wrap_scores(values) if self.is_numeric else draw_outcomes(rng, values, repeats)
            for values in (self.baseline[indexes], self.candidate[indexes])
        ]
        value_range = self.value_range or infer_range(*(side.mean.ravel() for side in sides))
        return PairedSample(*sides, cluster_ids, value_range)


def draw_cluster_ids(rng, case_count, kind):
    """Return ascending cluster IDs, or None if `kind` is "none"."""
    match kind:
        case "none":
            return None
        case "equal":
            sizes = np.full(case_count, 4)
        case "unequal":
            sizes = np.ceil(rng.lognormal(0.7, 0.9, case_count)).astype(int).clip(1, 40)
        case "dominant":
            sizes = np.r_[case_count // 5, np.ones(case_count, int)]
    return np.repeat(np.arange(len(sizes)), sizes)[:case_count]


def load_outcomes(directory: Path):
    """Return each CSV file's shares by its name, as (models, cases), weakest model first."""
    tables = {}
    for path in sorted(directory.glob("*.csv")):
        shares = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:].T
        tables[path.stem] = shares[np.argsort(shares.mean(axis=1), kind="stable")]
    return tables


def build_outcome_populations(tables):
    """Pair each file's median model with itself, its neighbour and the best model."""
    for name, shares in tables.items():
        median = len(shares) // 2
        for label, other in (("unchanged", median), ("neighbour", median + 1), ("best", -1)):
            yield Population(f"{name}, {label}", shares[median], shares[other])


def build_pass_populations(rng):
    """Yield synthetic pass probabilities, including rare and one-sided differences."""
    ones, ranks = np.ones(POPULATION_SIZE), np.arange(POPULATION_SIZE) / POPULATION_SIZE
    for share in (0.004, 0.03, 0.15, 0.5):
        yield Population(f"{share:.1%} break, none is fixed", ones, 1.0 * (ranks >= share))
    yield Population("coin flips", ones / 2, ones / 2)
    yield Population("ceiling, 99% and 96%", ones * 0.99, ones * 0.96)
    difficulties = rng.beta(0.6, 0.3, POPULATION_SIZE)
    yield Population("beta, scaled by 0.9", difficulties, difficulties * 0.9)
    yield Population("97% with 2% broken", ones * 0.97, 0.97 * (ranks >= 0.02))


def score_judge(latent):
    return np.round(4 + latent).clip(1, 5)


def score_similarity(latent):
    return 1 / (1 + np.exp(-2 - latent))


SCORES: dict[str, tuple[Callable, tuple[float, float] | None]] = {
    "judge, 1 to 5": (score_judge, (1.0, 5.0)),
    "similarity": (score_similarity, (0.0, 1.0)),
    "log-normal score": (np.exp, None),
}


def build_score_populations(rng, shift=-0.3):
    """Yield numeric scores: a case's quality plus noise, with the candidate's moved by `shift`."""
    quality, noise, other_noise = rng.normal(size=(3, POPULATION_SIZE))
    for name, (score, value_range) in SCORES.items():
        baseline = score(0.8 * quality + 0.4 * noise)
        candidate = score(0.8 * quality + 0.4 * other_noise + shift)
        yield Population(name, baseline, candidate, True, value_range)
        if shift and value_range:
            collapsed = np.where(np.arange(POPULATION_SIZE) % 25, baseline, value_range[0])
            yield Population(f"{name}, 4% collapse", baseline, collapsed, True, value_range)
