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

from fastforest.engine.proximity.leaf_index import sort_keys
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
    distinct, stands_for = _merge_duplicates(forest, leaves, n_clusters)
    counts = np.bincount(stands_for).astype(np.float64)
    # BLAS and k-means sum in an order that depends on their threads, which also fight with ours.
    with threadpool_limits(1):
        means = LeafMeans(forest, distinct, counts, n_workers)
        forest, values = _with_coordinates(forest, means, max(2, n_clusters - 1), random)
        k_means = KMeans(n_clusters, n_init=10, random_state=seed % 2**32)
        k_means.fit(directions(values, n_clusters), sample_weight=counts)
    return forest, Clustering(k_means.cluster_centers_), values[stands_for]


def _merge_duplicates(forest: Forest, leaves: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep one of the rows that share all their leaves, if that halves them; also return each row's."""
    if 2 * len(np.unique(sort_keys(forest, leaves))) <= len(leaves):  # the first trees tell most rows apart
        as_bytes = np.ascontiguousarray(leaves).view(f"V{leaves[0].nbytes}").ravel()
        _, kept, stands_for = np.unique(as_bytes, return_index=True, return_inverse=True)
        if n_clusters + _SPARE_VECTORS < len(kept) <= len(leaves) // 2:
            return leaves[kept], stands_for
    return leaves, np.arange(len(leaves))


def _with_coordinates(
    forest: Forest, means: LeafMeans, n_coordinates: int, random: np.random.Generator
) -> tuple[Forest, np.ndarray]:
    """Return trees whose leaves hold their rows' mean coordinates, and then 1 if they have rows.

    Also return what those trees predict for the rows.
    """
    vectors = np.zeros((means.n_rows, n_coordinates + 1))
    found = _leading_vectors(means, min(n_coordinates, means.n_rows), random)
    vectors[:, : found.shape[1]], vectors[:, -1] = _centred(found, means) * np.sqrt(means.counts.sum()), 1
    forest = replace(forest, n_values=n_coordinates + 1, value=means.at_leaves(vectors).ravel())
    return forest, means.smooth(vectors)


def _centred(vectors: np.ndarray, means: LeafMeans) -> np.ndarray:
    return vectors - np.average(vectors, axis=0, weights=means.counts)


def _leading_vectors(means: LeafMeans, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the walk's leading eigenvectors, apart from the constant one."""
    scale = np.sqrt(means.counts)[:, None]  # makes the walk symmetric where a row stands for several

    def step(vectors: np.ndarray) -> np.ndarray:
        return scale * means.smooth(_centred(vectors / scale, means))

    # A block method, because clusters that share no leaves have equal eigenvalues.
    start = random.standard_normal((means.n_rows, min(count + _SPARE_VECTORS, means.n_rows)))
    with warnings.catch_warnings():
        # It warns of solving a tiny problem directly, and of vectors whose eigenvalues nearly tie.
        warnings.simplefilter("ignore")
        values, vectors = lobpcg(step, start, tol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
    return svd_flip(vectors[:, np.argsort(-values)[:count]] / scale, None)[0]
