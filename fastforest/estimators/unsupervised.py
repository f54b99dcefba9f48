"""A forest without labels: it learns to tell real rows from rows whose columns were shuffled apart.

The leading eigenvectors of the walk between rows that share leaves give each row *coordinates*. The
first two are the view, and k-means on them gives the clusters. Each leaf stores the mean coordinates of
its rows, so that a new row gets its own as a regression forest would predict them.
"""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lobpcg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils._param_validation import Interval
from sklearn.utils.extmath import svd_flip
from threadpoolctl import threadpool_limits

from fastforest.data.dataset import read_training
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.ranks.shuffling import rank_with_shuffled_copy
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Features, ForestBuilder, Sampler, Settings
from fastforest.engine.growth.settings import WITHOUT_LABELS
from fastforest.engine.proximity.leaf_means import LeafMeans
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.estimators.fitted import FittedTrees, join_rows, on_one_fit
from fastforest.estimators.proximities import proximity
from fastforest.estimators.rows import PerRow
from fastforest.io.checks import check_array
from fastforest.training.settings import (
    FOREST_CONSTRAINTS,
    check_constraints,
    count_features,
    count_rows,
    count_workers,
    forest_seed,
    store_parameters,
)
from fastforest.training.warm_start import Trees

MAX_CLUSTERS = 1000
_SPARE_VECTORS = 2  # they speed up the convergence of the last ones that are wanted
_TOLERANCE = 2e-3
_MAX_ITERATIONS = 60


class UnsupervisedForest(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, FittedTrees):
    """Finds proximities, a two-dimensional view and clusters in rows that have no labels.

    The trees learn to tell the rows from a copy in which each column is shuffled on its own. They so
    find how columns depend on each other, whatever their types and units.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, up to 1,000.
    n_estimators : int, default=100
        The number of trees.
    max_depth : int, optional
        The most splits on the way to a leaf.
    min_samples_leaf : int or float, default=5
        The fewest distinct rows in a leaf, real or shuffled, or their share of all those.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features a node draws as candidates.
    max_samples : int or float, optional
        How many rows each tree draws from the real and shuffled ones, or their share of all those.
    n_jobs : int, optional
        The number of threads. None is every core that the process may use; results never depend on it.
    random_state : int or RandomState, optional
        The same seed gives the same forest.
    categorical_features : list of str or int, or boolean mask, optional
        Columns whose numbers are codes of categories. Text is always a category.
    time_parts : bool, default=True
        Whether trees also see the hour, weekday and month of a date or timestamp.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster of each training row.
    embedding_ : ndarray of shape (n_rows, 2)
        The place of each training row in the view.
    cluster_centers_ : ndarray
        The clusters' centres, among the directions of the coordinates.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_, nbytes_ : int
        The number of columns, and the memory of the trees in bytes.
    """

    _parameter_constraints: ClassVar = {
        "n_clusters": [Interval(Integral, 1, MAX_CLUSTERS, closed="both")],
        **{
            name: FOREST_CONSTRAINTS[name]
            for name in (
                *("n_estimators", "max_depth", "min_samples_leaf", "max_features", "max_samples"),
                *("n_jobs", "random_state", "categorical_features", "time_parts"),
            )
        },
    }

    n_clusters: int
    n_estimators: int
    max_depth: int | None
    min_samples_leaf: float
    max_features: str | float | None
    max_samples: float | None
    random_state: Any
    categorical_features: Any
    time_parts: bool
    labels_, embedding_ = PerRow(), PerRow()
    cluster_centers_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_estimators: int = 100,
        max_depth: int | None = None,
        min_samples_leaf: float = 5,
        max_features: str | float | None = "sqrt",
        max_samples: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        categorical_features: Any = None,
        time_parts: bool = True,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the forest, and find the view and the clusters.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : ignored

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        check_constraints(self)
        dataset = read_training(
            X, None, categorical_features=self.categorical_features, time_parts=self.time_parts
        )
        if dataset.n_rows < self.n_clusters:
            raise ValueError(f"n_samples={dataset.n_rows} should be >= n_clusters={self.n_clusters}.")
        n_workers, seed = count_workers(self.n_jobs), forest_seed(self.random_state)
        random = np.random.default_rng(seed)
        bins, features, both = rank_with_shuffled_copy(dataset, random, n_workers)
        forest = self._grow(both, features, seed)
        del both
        blocks = rank_blocks(dataset.blocks(), bins, n_workers)
        leaves = join_rows([walk.find_leaves(forest, ranks, n_workers) for ranks in blocks])
        # BLAS and k-means sum in an order that depends on their threads, which also fight with ours.
        with threadpool_limits(1):
            forest, means = _with_coordinates(forest, leaves, max(2, self.n_clusters - 1), random, n_workers)
            coordinates = _coordinates(means)
            directions = _directions(coordinates, self.n_clusters)
            centres = (
                KMeans(self.n_clusters, n_init=10, random_state=seed % 2**32).fit(directions).cluster_centers_
            )
        found = {
            "embedding_": coordinates[:, :2].copy(),
            "labels_": pairwise_distances_argmin(directions, centres),
        }
        trees = Trees(dataset.schema, bins, forest).trimmed(n_workers)
        fitted = {"schema_": trees.schema_, "bins_": trees.bins_, "forest_": trees.forest_}
        self._set_fitted(fitted | found | {"cluster_centers_": centres, "left_out_": dataset.left_out})
        return self

    def _grow(self, both: Any, features: Features, seed: int) -> Forest:
        target = Target(np.repeat(np.array([[1], [0]], np.int32), both.shape[0] // 2, axis=0), (2,))
        settings = Settings(
            "gini",
            count_features(self.max_features, both.shape[1]),
            self.max_depth,
            min_samples_leaf=count_rows(self.min_samples_leaf, both.shape[0]),
            sorted_shares=WITHOUT_LABELS,
        )
        sampler = Sampler(both.shape[0], max_samples=self.max_samples)
        builder = ForestBuilder(both, features, target, settings, sampler, count_workers(self.n_jobs))
        return builder.grow(derive_seeds(seed, np.arange(self.n_estimators))).forest

    @property
    def _n_features_out(self) -> int:
        self._check_fitted()
        return 2

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_array(self.cluster_centers_, "cluster_centers_", np.float64, (None, None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @on_one_fit
    def transform(self, X: Any) -> np.ndarray:
        """Place rows in the two-dimensional view. Training rows land on ``embedding_``.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        return _coordinates(self._mean_values(X))[:, :2]

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the place of each row in the view."""
        return self.fit(X).embedding_.copy()

    @on_one_fit
    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row. Training rows get their ``labels_``."""
        directions = _directions(_coordinates(self._mean_values(X)), len(self.cluster_centers_))
        return pairwise_distances_argmin(directions, self.cluster_centers_)

    def proximity(self, X: Any, k: int = 10, **options: Any) -> sparse.csr_array:
        """Return each row's `k` nearest rows, as `fastforest.inspection.proximity` does."""
        return proximity(self, X, k, **options)


def _with_coordinates(
    forest: Forest, leaves: np.ndarray, n_coordinates: int, random: np.random.Generator, n_workers: int
) -> tuple[Forest, np.ndarray]:
    """Return trees whose leaves hold their rows' mean coordinates, and then 1 if they have rows.

    Also return what those trees predict for the rows.
    """
    means, n_rows = LeafMeans(forest, leaves, n_workers), len(leaves)
    vectors = np.zeros((n_rows, n_coordinates + 1))
    found = _leading_vectors(means, min(n_coordinates, n_rows), random)
    vectors[:, : found.shape[1]], vectors[:, -1] = (found - found.mean(axis=0)) * np.sqrt(n_rows), 1
    return replace(forest, n_values=n_coordinates + 1, value=means.at_leaves(vectors).ravel()), means.smooth(
        vectors
    )


def _leading_vectors(means: LeafMeans, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the walk's leading eigenvectors, apart from the constant one."""

    def step(vectors: np.ndarray) -> np.ndarray:
        return means.smooth(vectors - vectors.mean(axis=0))

    # A block method, because clusters that share no leaves have equal eigenvalues.
    start = random.standard_normal((means.n_rows, min(count + _SPARE_VECTORS, means.n_rows)))
    with warnings.catch_warnings():
        # It warns of solving a tiny problem directly, and of vectors whose eigenvalues nearly tie.
        warnings.simplefilter("ignore")
        values, vectors = lobpcg(step, start, tol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
    return svd_flip(vectors[:, np.argsort(-values)[:count]], None)[0]


def _coordinates(means: np.ndarray) -> np.ndarray:
    """Turn mean leaf values into means over the trees in which a row met training rows."""
    return means[:, :-1] / np.where(means[:, -1:] > 0, means[:, -1:], 1)


def _directions(coordinates: np.ndarray, n_clusters: int) -> np.ndarray:
    """Scale rows of the leading eigenvectors to length one, as Ng, Jordan and Weiss (2001) do."""
    rows = np.column_stack((np.ones(len(coordinates)), coordinates[:, : n_clusters - 1]))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
