import numpy as np
import pandas as pd
import pytest

from karna.inference.interval import compute_paired_interval


def simulate_scores(rng, gain, seed_std):
    """Simulate three seeds on 100 passages of 6 questions, with a gain that varies widely between passages."""
    passage_ids = np.arange(100).repeat(6)
    passage_effects = rng.uniform(-0.15, 0.15, 100)[passage_ids, None]
    passage_gains = gain + rng.uniform(-0.25, 0.25, 100)[passage_ids, None]

    def sample_scores(gains):
        probabilities = 0.5 + passage_effects + gains + rng.normal(0, seed_std, 3)
        return pd.DataFrame(rng.random((600, 3)) < probabilities, dtype=float)

    return sample_scores(passage_gains), sample_scores(0), passage_ids


@pytest.mark.parametrize(("gain", "seed_std"), [(0, 0), (0.09, 0), (0, 0.03)])
def test_paired_interval_covers_the_true_difference(gain, seed_std):
    rng = np.random.default_rng(0)
    intervals = [compute_paired_interval(*simulate_scores(rng, gain, seed_std)) for _ in range(150)]
    lower_bounds, upper_bounds = np.transpose(intervals)
    assert 0.91 <= np.mean((lower_bounds <= gain) & (gain <= upper_bounds)) <= 0.99
    detection_rate = np.mean(lower_bounds > 0)
    assert detection_rate > 0.8 if gain else detection_rate < 0.06


def test_paired_interval_pairs_questions_and_resamples_passages():
    variant, base, passage_ids = simulate_scores(np.random.default_rng(0), gain=0, seed_std=0)
    assert compute_paired_interval(base, base, passage_ids) == (0, 0)
    tripled_scores = (pd.concat([scores] * 3, ignore_index=True) for scores in (variant, base))
    expected = compute_paired_interval(variant, base, passage_ids)
    assert compute_paired_interval(*tripled_scores, np.tile(passage_ids, 3)) == pytest.approx(expected)
    lower_bound, upper_bound = compute_paired_interval(variant[[0]], base, passage_ids)
    assert lower_bound < variant[0].mean() - base.to_numpy().mean() < upper_bound
