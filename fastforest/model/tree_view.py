"""One tree at a time, spelt out as other libraries hold it: raw thresholds, and totals at every node."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from fastforest.engine.criteria import CRITERIA
from fastforest.engine.dtypes import MISSING
from fastforest.engine.ordering import starts_of
from fastforest.engine.trees.subtrees import sum_leaves
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised


class TreeView:
    """A model's trees, node by node. Arrays have an entry for each node, unless stated.

    A link follows the mean of the trees, so the view's model has none.
    """

    def __init__(self, model: Model[Supervised]) -> None:
        self.model = replace(model, task=model.task.unlinked)
        self.schema, self.bins, self.forest = model.schema, model.bins, model.forest

    def tree(self, index: int) -> "TreeView":
        """Return one of the trees."""
        return TreeView(replace(self.model, forest=self.forest.select(index, index + 1), leaf_targets=()))

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """Whether a node is a leaf."""
        return self.forest.is_leaf

    @cached_property
    def feature(self) -> np.ndarray:
        """The feature that a node tests; 0 at a leaf."""
        return self.forest.features

    @cached_property
    def last_left_rank(self) -> np.ndarray:
        """The highest rank that goes left; -1 if only missing values do."""
        return np.minimum(self.forest.last_left_ranks, np.diff(self.bins.edge_start)[self.feature] - 1)

    @cached_property
    def edge(self) -> np.ndarray:
        """The index in ``bins.edges`` of a node's threshold. Without one, it is some feature's last."""
        return self.bins.edge_start[self.feature] + self.last_left_rank

    def thresholds(self, in_ranks: np.ndarray) -> np.ndarray:
        """Return the highest value that goes left, which is infinite where only missingness counts.

        Features marked in `in_ranks` are compared by rank: a category's is its place in the tree's order.
        """
        raw = self.bins.edges[self.edge]
        finite = np.where(in_ranks[self.feature] & (raw < np.inf), self.last_left_rank + 0.5, raw)
        return np.where(self.last_left_rank < 0, -np.inf, finite)

    @cached_property
    def _weight_in_units(self) -> np.ndarray:
        return sum_leaves(self.forest, self.forest.leaf_weight)

    @cached_property
    def weight(self) -> np.ndarray:
        """The weight of the in-bag rows that reach a node."""
        return self._weight_in_units * self.forest.weight_unit

    @cached_property
    def n_rows(self) -> np.ndarray:
        """The number of distinct in-bag rows that reach a node."""
        return sum_leaves(self.forest, self.forest.leaf_rows).astype(np.intp)

    @cached_property
    def leaf_values(self) -> np.ndarray:
        """Each leaf's prediction, with a column for each output or for each class of each output."""
        values = np.concatenate([self.forest.leaf_values(tree) for tree in range(self.forest.n_trees)])
        return self.model.task.answers(values)

    @cached_property
    def values(self) -> np.ndarray:
        """The mean of `leaf_values` below a node, for a single tree."""
        values = self._mean_below(self.leaf_values)
        values[self.is_leaf] = self.leaf_values[self.forest.leaf_numbers[self.is_leaf]]
        return values

    @cached_property
    def impurity(self) -> np.ndarray:
        """A node's impurity, for a single tree. Leaves do not tell an inner node's absolute error: NaN."""
        if CRITERIA[self.model.criterion].for_classes:
            shares, n_outputs = self.values, self.model.task.n_outputs
            terms = (
                shares * (1 - shares)
                if self.model.criterion == "gini"
                else -xlogy(shares, shares) / np.log(2)
            )
            return terms.sum(axis=1) / n_outputs + 0.0
        impurity = self._mean_below(self.forest.leaf_impurity[:, None])[:, 0] + self._between_leaves()
        impurity[self.is_leaf] = self.forest.leaf_impurity[self.forest.leaf_numbers[self.is_leaf]]
        return impurity

    def _between_leaves(self) -> np.ndarray:
        """Return the part of the impurity that comes from differences between a node's leaves."""
        if not CRITERIA[self.model.criterion].sums_leaves:
            return np.full(len(self.is_leaf), np.nan)
        at_leaves, at_nodes = self.leaf_values, self.values
        if self.model.criterion == "poisson":
            excess = self._mean_below(xlogy(at_leaves, at_leaves)) - xlogy(at_nodes, at_nodes)
        else:
            excess = self._mean_below((at_leaves - at_nodes[0]) ** 2) - (at_nodes - at_nodes[0]) ** 2
        return np.maximum(excess.mean(axis=1), 0)

    def _mean_below(self, at_leaves: np.ndarray) -> np.ndarray:
        weights = self.forest.leaf_weight[:, None].astype(np.float64)
        return sum_leaves(self.forest, weights * at_leaves) / self._weight_in_units[:, None]

    def places_of_levels(self, feature: int) -> np.ndarray:
        """Return each level's place in each tree, as float32, with a last row of NaN for missing."""
        start = self.forest.level_start[feature]
        places = self.forest.level_order[:, start : start + self.schema.n_levels[feature]].T
        places = np.where(places == MISSING, np.nan, places)  # a level that came after the tree
        return np.vstack([places, np.full(self.forest.n_trees, np.nan)], dtype=np.float32)

    def levels_in_order(self, feature: int) -> list[str]:
        """Return a category's levels in the order by which a single tree splits them."""
        places = self.places_of_levels(feature)[:, 0]
        codes = np.argsort(places, kind="stable")[: np.count_nonzero(places >= 0)]
        return [self.schema.describe_value(feature, code) for code in codes]

    @cached_property
    def slot_start(self) -> np.ndarray:
        """Where each feature's *slots* begin: an export gives a category a slot for each tree."""
        return starts_of(np.where(self.schema.n_levels > 0, self.forest.n_trees, 1))

    @cached_property
    def slot(self) -> np.ndarray:
        """The slot that a node tests."""
        return (
            self.slot_start[self.feature]
            + self.forest.tree_of_nodes * (self.schema.n_levels > 0)[self.feature]
        )
