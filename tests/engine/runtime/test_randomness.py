import numpy as np

from fastforest.engine.runtime.randomness import derive_seeds


def test_neighbouring_seeds_share_no_trees():
    assert len(np.unique(derive_seeds(np.arange(50)[:, None], np.arange(1000)))) == 50_000
