"""The confidence interval of a difference in accuracy between two sets of runs on the same questions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

RESAMPLE_COUNT = 2000
_MIN_VARIANCE = 1e-12


class _VarianceComponent(NamedTuple):
    variance: float
    degrees_of_freedom: int


def compute_paired_interval(
    variant_scores: pd.DataFrame, base_scores: pd.DataFrame, passage_ids: np.ndarray
) -> tuple[float, float]:
    """Compute a 95% interval for the variant's accuracy minus the base's.

    The bootstrap resamples whole passages, since their questions are correlated. If the seeds vary by more than
    resampling explains, the excess variance is added.

    Args:
        variant_scores: The variant's score for each question (row) and seed (column).
        base_scores: The base's scores on the same questions. If its seeds are the same, runs are paired by seed.
        passage_ids: The passage of each question.

    Returns:
        The lower and upper bound.
    """
    rng = np.random.default_rng(0)
    has_same_seeds = set(variant_scores) == set(base_scores)
    terms = [variant_scores - base_scores] if has_same_seeds else [variant_scores, -base_scores]
    resampled_means = _resample_passages(pd.concat(terms, axis=1), passage_ids, rng)
    resampled_means_by_term = np.split(resampled_means, [terms[0].shape[1]], axis=1)

    bootstrap_samples = np.zeros(RESAMPLE_COUNT)
    components = []
    for term, term_means in zip(terms, resampled_means_by_term):
        bootstrap_samples += term_means.mean(axis=1)
        if component := _estimate_seed_variance(term.mean().to_numpy(), term_means):
            components.append(component)
    if components:
        center = sum(term.to_numpy().mean() for term in terms)
        bootstrap_samples = _add_seed_variance(bootstrap_samples, center, components, rng)
    lower_bound, upper_bound = np.quantile(bootstrap_samples, [0.025, 0.975])
    return float(lower_bound), float(upper_bound)


def _resample_passages(scores: pd.DataFrame, passage_ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mean of each column of `scores` in each resample, with shape (resamples, columns)."""
    passage_sums = scores.groupby(passage_ids).sum().to_numpy()
    _, passage_sizes = np.unique(passage_ids, return_counts=True)
    passage_count = len(passage_sizes)
    means = []
    for _ in range(RESAMPLE_COUNT):
        multiplicities = np.bincount(rng.integers(passage_count, size=passage_count), minlength=passage_count)
        means.append(multiplicities @ passage_sums / (multiplicities @ passage_sizes))
    return np.array(means)


def _estimate_seed_variance(seed_means: np.ndarray, resampled_means: np.ndarray) -> _VarianceComponent | None:
    """Return the variance of the mean over seeds that resampling the questions does not explain, if there is any."""
    seed_count = len(seed_means)
    if seed_count == 1:
        return None
    explained_variance = (resampled_means - seed_means).var(axis=1, ddof=1).mean()
    excess_variance = (seed_means.var(ddof=1) - explained_variance) / seed_count
    return _VarianceComponent(excess_variance, seed_count - 1) if excess_variance > _MIN_VARIANCE else None


def _add_seed_variance(
    samples: np.ndarray, center: float, components: list[_VarianceComponent], rng: np.random.Generator
) -> np.ndarray:
    seed_variance = sum(component.variance for component in components)
    samples = samples + rng.normal(0, np.sqrt(seed_variance), RESAMPLE_COUNT)
    # Few seeds estimate their variance poorly, so use Student's t with Satterthwaite's degrees of freedom.
    denominator = sum(component.variance**2 / component.degrees_of_freedom for component in components)
    degrees_of_freedom = samples.var() ** 2 / denominator
    scales = np.sqrt(rng.chisquare(degrees_of_freedom, RESAMPLE_COUNT) / degrees_of_freedom)
    return center + (samples - center) / scales
