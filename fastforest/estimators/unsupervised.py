"""A forest without labels: it learns to tell real rows from rows whose columns were shuffled apart."""

from numbers import Integral
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from fastforest.data.aliases import Data, PerRow, Ranks
from fastforest.data.dataset import read_training
from fastforest.data.ranks.ranking import rank_blocks, take_rows
from fastforest.data.ranks.shuffling import rank_with_shuffled_copy
from fastforest.engine.criteria import Target
from fastforest.engine.growth import ForestBuilder, Sampler, Settings
from fastforest.engine.growth.settings import WITHOUT_LABELS
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking.walk import find_leaves
from fastforest.estimators.base import FittedAttribute, TreeEstimator
from fastforest.model.decisions.drift import scattered_rows
from fastforest.model.model import FitFacts, Model, join_rows
from fastforest.model.proximity import nearest
from fastforest.model.tasks.unlabelled import Clustering, coordinates
from fastforest.model.workers import count_workers
from fastforest.sklearn_private import Interval
from fastforest.training.decisions.profiling import MOST_ROWS, with_profile
from fastforest.training.parameters import Description, check_values, parameter, with_parameters
from fastforest.training.rows import Fit, TrainingRows, mapping_to
from fastforest.training.settings import count_features, count_rows, forest_seed, tree_seeds
from fastforest.training.unlabelled.clusters import find_clusters

MAX_CLUSTERS = 1000


@with_parameters
class UnsupervisedForest(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TreeEstimator[Clustering]
):
    """Finds proximities, a two-dimensional view and clusters in rows that have no labels.

    The trees learn to tell the rows from a copy in which each column is shuffled on its own. They so
    find how columns depend on each other, whatever their types and units. Counts and shares of rows
    are of the real and the shuffled ones together.

    {parameters}

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster of each training row.
    embedding_ : ndarray of shape (n_rows, 2)
        The place of each training row in the view.
    cluster_centers_ : ndarray
        The clusters' centres, among the directions of the coordinates.
    {attributes}
    """

    n_clusters: int = parameter(
        default=8,
        described=Description(
            "int",
            [Interval(Integral, 1, MAX_CLUSTERS, closed="both")],
            "The number of clusters, up to 1,000.",
        ),
        kw_only=False,
    )
    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_leaf: float = 5
    max_features: str | float | None = "sqrt"
    max_samples: float | None = None

    _task_kind = Clustering
    labels_ = FittedAttribute(lambda fit: fit.rows.result("labels_"))
    embedding_ = FittedAttribute(lambda fit: fit.rows.result("embedding_"))
    cluster_centers_ = FittedAttribute(lambda fit: fit.model.task.centres)
    _n_features_out = FittedAttribute(lambda fit: 2)

    def fit(self, X: Data, y: PerRow = None) -> Self:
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
        check_values(self)
        dataset = read_training(
            X, None, categorical_features=self.categorical_features, time_parts=self.time_parts
        )
        if dataset.n_rows < self.n_clusters:
            raise ValueError(f"n_samples={dataset.n_rows} should be >= n_clusters={self.n_clusters}.")
        n_workers, seed = count_workers(self.n_jobs), forest_seed(self.random_state)
        random = np.random.default_rng(seed)
        bins, features, both = rank_with_shuffled_copy(dataset, random, n_workers)
        forest = self._grow(both, features, seed)
        sample = take_rows(both, scattered_rows(dataset.n_rows, min(dataset.n_rows, MOST_ROWS)))
        del both
        blocks = rank_blocks(dataset.blocks(), bins, n_workers)
        leaves = join_rows([find_leaves(forest, ranks, n_workers) for ranks in blocks])
        forest, task, values = find_clusters(forest, leaves, self.n_clusters, seed, random, n_workers)
        facts = FitFacts(left_out=dataset.left_out)
        model = Model(
            type(self).__name__, dataset.schema, bins, forest, task, facts=facts, n_jobs=self.n_jobs
        )
        results = {"embedding_": coordinates(values)[:, :2].copy(), "labels_": task.predict(values)}
        trimmed = model.trimmed(is_new=True)
        model = with_profile(trimmed, mapping_to(trimmed, model.encoding), sample, None)
        self.fit_ = Fit(model, TrainingRows(results=results))
        return self

    def _grow(self, both: Ranks, features: Features, seed: int) -> Forest:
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
        return builder.grow(tree_seeds(seed, self.n_estimators)).forest

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def transform(self, X: Data) -> np.ndarray:
        """Place rows in the two-dimensional view. Training rows land on ``embedding_``.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        return coordinates(self.model_.values(X))[:, :2]

    def fit_transform(self, X: Data, y: PerRow = None) -> np.ndarray:
        """Fit, and return the place of each row in the view."""
        return np.array(self.fit(X).embedding_)

    def predict(self, X: Data) -> np.ndarray:
        """Return the cluster of each row. Training rows get their ``labels_``."""
        return self.model_.predict(X)

    def proximity(
        self, X: Data, k: int = 10, *, reference: Data | None = None, max_leaf_size: int | None = None
    ) -> sparse.csr_array:
        """Return each row's `k` nearest rows, as `fastforest.inspection.proximity` does."""
        return nearest(self.model_, X, k, reference, max_leaf_size)
