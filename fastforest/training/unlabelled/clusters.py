"""Coordinates and clusters, from the leaves that rows share.

The leading eigenvectors of the walk between rows that share leaves give each row *coordinates*. The
first two are the view, and k-means on them gives the clusters. Each leaf stores the mean coordinates of
its rows, so that a new row gets its own as a regression forest would predict them.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import lobpcg
from sklearn.cluster import KMeans
from sklearn.utils.extmath import svd_flip
from threadpoolctl import threadpool_limits

from fastforest.engine.proximity.leaf_means import LeafMeans
from fastforest.engine.trees.forest import Forest
from fastforest.model.tasks.unlabelled import Clustering, directions

_SPARE_VECTORS = 2  # they speed up the convergence of the last ones that are wanted
_TOLERANCE = 2e-3
_MAX_ITERATIONS = 60


def find_clusters(
    forest: Forest,
    leaves: np.ndarray,
    n_clusters: int,
    seed: int,
    random: np.random.Generator,
    n_workers: int,
) -> tuple[Forest, Clustering, np.ndarray]:
    """Return trees that predict coordinates, their task, and the values of the rows that reached `leaves`."""
    # BLAS and k-means sum in an order that depends on their threads, which also fight with ours.
    with threadpool_limits(1):
        forest, values = _with_coordinates(forest, leaves, max(2, n_clusters - 1), random, n_workers)
        means = KMeans(n_clusters, n_init=10, random_state=seed % 2**32).fit(directions(values, n_clusters))
    return forest, Clustering(means.cluster_centers_), values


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
