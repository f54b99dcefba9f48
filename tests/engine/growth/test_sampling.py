import numpy as np
import pytest

from fastforest.engine.growth import Sampler
from fastforest.engine.runtime.randomness import derive_seeds

SEEDS = derive_seeds(0, np.arange(2000))


def test_a_bootstrap_is_uniform_and_misses_a_third():
    counts = Sampler(200).counts(SEEDS, 2)
    assert (counts.sum(axis=1) == 200).all()
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.1)
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)


def test_weights_are_chances_and_heavy_rows_are_still_left_out():
    weights = np.repeat([0.0, 1.0, 2.0, 30.0], [10, 300, 100, 10])
    counts = Sampler(len(weights), weights).counts(SEEDS)
    assert (counts.sum(axis=1) == 410).all()
    for weight in 0, 1, 2, 30:
        assert counts[:, weights == weight].mean() == pytest.approx(410 * weight / weights.sum(), rel=0.04)
    assert (counts[:, weights == 30] == 0).mean() == pytest.approx(np.exp(-1), abs=0.02)


def test_draws_without_replacement_by_stratum_and_by_group():
    counts = Sampler(100, max_samples=0.3, replace=False).counts(SEEDS)
    assert counts.max() == 1
    assert (counts.sum(axis=1) == 30).all()
    np.testing.assert_allclose(counts.mean(axis=0), 0.3, atol=0.05)
    strata = (np.arange(100) % 10 == 3) * 1
    counts = Sampler(100, strata=strata).counts(SEEDS)
    assert (counts @ strata == 10).all()
    assert (counts @ (1 - strata) == 10).all()
    counts = Sampler(100, groups=np.arange(100) % 25).counts(SEEDS)
    np.testing.assert_array_equal(counts[:, :25], counts[:, 50:75])


def test_one_row_with_nearly_all_the_weight_is_still_drawn():
    counts = Sampler(2, np.array([1, 1e-14])).counts(np.arange(20, dtype=np.uint64))
    assert counts.tolist() == [[2, 0]] * 20


def test_counts_go_past_a_byte():
    counts = Sampler(3, max_samples=3000).counts(np.arange(4))
    np.testing.assert_array_equal(counts.sum(axis=1), 3000)
    assert counts.min() > 900


def test_a_small_bag_is_drawn_as_the_kernel_draws_it():
    sampler = Sampler(5000, max_samples=300)
    for seed, counts in zip(SEEDS[:5], sampler.counts(SEEDS[:5]), strict=True):
        rows, weights = sampler.bag(seed)
        np.testing.assert_array_equal(rows, np.flatnonzero(counts))
        np.testing.assert_array_equal(weights, counts[rows])
