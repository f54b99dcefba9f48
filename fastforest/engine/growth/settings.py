"""What a caller tells the grower, with every fraction and default already resolved."""

import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class SortedShares(NamedTuple):
    """The shares of trees that split a category in its sorted order, and not by its mean targets.

    Attributes
    ----------
    without_signal : float
        Where the levels' means do not differ.
    with_few_levels : float
        Where a few more splits can make up for any order. Trees then differ more, which helps their mean.
    """

    without_signal: float
    with_few_levels: float


IN_A_FOREST = SortedShares(0.8, 0.25)
IN_ONE_TREE = SortedShares(1.0, 0.0)
WITHOUT_LABELS = SortedShares(0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Settings:
    """How trees grow. Names and meanings are scikit-learn's, with counts in place of fractions."""

    criterion: str
    max_features: int
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic_cst: np.ndarray | None = None
    max_features_per_tree: int | None = None
    random_cuts: bool = False
    sorted_shares: SortedShares = IN_A_FOREST
    spare_bytes: int = sys.maxsize
    """The memory that may go to a second copy of the ranks, which changes no tree."""
