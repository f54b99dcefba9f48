"""Which columns matter: how much the score falls when their values are shuffled among the rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral

import numpy as np
from sklearn.utils import Bunch, check_random_state, check_scalar

from fastforest.data.aliases import Data, PerRow, Ranks, Seed
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.ranking import training_blocks
from fastforest.data.sources.source import quoted
from fastforest.engine.explaining.permuting import add_changes
from fastforest.engine.trees.forest import Forest
from fastforest.inspection.labelled import read_labelled
from fastforest.model.model import join_rows
from fastforest.model.scoring import Scoring, check_scoring, score_values
from fastforest.model.tasks import Truth
from fastforest.training.out_of_bag import Sums, bags
from fastforest.training.rows import Fit

Groups = Mapping[str, Sequence[str | int]] | Sequence[Sequence[str | int]] | None
_CHANGES_PER_PASS = 2**24


def permutation_importance(
    model: object,
    X: Data,
    y: PerRow,
    *,
    oob: bool = False,
    groups: Groups = None,
    scoring: Scoring = None,
    n_repeats: int = 5,
    random_state: Seed = None,
    sample_weight: PerRow = None,
) -> Bunch:
    """Measure how much the score falls when each column is shuffled.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    X : array, sparse matrix, table or path
        Held-out rows or, with `oob`, the training rows in their order.
    y : array-like, str or list of str
        The target, or the name of its column in `X`.
    oob : bool, default=False
        Whether each row is predicted only by the trees that did not draw it. Any but the training rows
        are then refused.
    groups : dict or list of lists, optional
        Columns to shuffle together, by name or position; a dict's keys name the groups. A column that is
        in no group is shuffled alone.
    scoring : str or scorer, optional
        A scorer of scikit-learn, or its name. The default is accuracy or R².
    n_repeats : int, default=5
        How often each column is shuffled.
    random_state : int or RandomState, optional
        A seed gives the same shuffles as it does in scikit-learn.
    sample_weight : array-like of shape (n_rows,) or str, optional
        Weights for the score.

    Returns
    -------
    Bunch
        `names` lists the groups and then the other columns. For each, `importances` has the fall in
        every repeat, and `importances_mean` and `importances_std` have their mean and spread.
    """
    check_scoring(scoring)
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    fit, ranks, truth = read_labelled(model, X, y, sample_weight, oob=oob)
    return falls_in_score(fit, ranks, truth, n_repeats, random_state, oob, groups, scoring)


def falls_in_score(
    fit: Fit,
    ranks: Ranks,
    truth: Truth,
    n_repeats: int,
    random_state: Seed,
    oob: bool = False,
    groups: Groups = None,
    scoring: Scoring = None,
) -> Bunch:
    """Return the result of `permutation_importance` for rows that have been read."""
    (names, features), task = _resolve_groups(groups, fit.model.schema), fit.model.task
    ranks = join_rows([block for _, block in training_blocks(ranks)])  # any row may be a donor
    predictions = _Predictions(fit, ranks, oob)
    means = predictions.means
    baseline, falls = score_values(task, truth, means, scoring), np.zeros((len(names), n_repeats))
    if np.isnan(baseline):
        raise ValueError(
            f"The score is undefined on these rows{' out of bag' * bool(oob)}: there are too few."
        )
    donors = _shuffles(len(ranks), n_repeats, random_state)
    most_repeats = min(n_repeats, max(1, _CHANGES_PER_PASS // means.size))
    most_groups = max(1, _CHANGES_PER_PASS // (means.size * most_repeats))
    for members, group_of_feature in _passes(features, fit.model.forest, most_groups):
        for first in range(0, n_repeats, most_repeats):
            repeats = slice(first, first + most_repeats)
            for group, trials in zip(
                members, predictions.permuted(group_of_feature, donors[:, repeats]), strict=True
            ):
                falls[group, repeats] = [
                    baseline - score_values(task, truth, trial, scoring) for trial in trials
                ]
    return Bunch(
        importances_mean=falls.mean(axis=1), importances_std=falls.std(axis=1), importances=falls, names=names
    )


class _Predictions:
    """Mean leaf values over all trees or, with `oob`, over those that left each row out."""

    def __init__(self, fit: Fit, ranks: np.ndarray, oob: bool) -> None:
        self._fit, self._ranks, self._n_workers = fit, ranks, fit.model.n_workers
        self._sampler = fit.rows.sampler() if oob else None
        self._sums = Sums(len(ranks), fit.model.forest.n_values, self._n_workers)
        for trees, in_bag in self._trees():
            self._sums.add(trees, ranks, slice(None), in_bag)
        self.means = self._sums.means()

    def _trees(self) -> Iterator[tuple[Forest, np.ndarray | None]]:
        """Yield parts of the forest, with the rows that they drew if out of bag."""
        forest = self._fit.model.forest
        if self._sampler is None:
            yield forest, None
            return
        for first, in_bag in bags(self._sampler, self._fit.rows.seeds, self._n_workers):
            yield forest.select(first, first + len(in_bag)), in_bag

    def permuted(self, group_of_feature: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Return the means with each group shuffled: shape (n_groups, n_repeats, n_rows, n_values)."""
        sums = np.zeros((group_of_feature.max() + 1, donors.shape[1], *self.means.shape))
        for trees, in_bag in self._trees():
            add_changes(trees, self._ranks, group_of_feature, donors, sums, self._n_workers, in_bag)
        # Adding before dividing keeps whole votes whole, and so tied classes tied.
        sums += self._sums.totals
        with np.errstate(invalid="ignore"):
            sums /= self._sums.n_trees[:, None]
        return sums


def _shuffles(n_rows: int, n_repeats: int, random_state: Seed) -> np.ndarray:
    """Return each row's donor in each repeat, drawn in the way that lets results equal scikit-learn's."""
    generator = check_random_state(check_random_state(random_state).randint(2**31, dtype=np.int64))
    order, donors = np.arange(n_rows), [np.arange(n_rows)]
    for _ in range(n_repeats):
        generator.shuffle(order)
        donors.append(donors[-1][order])
    return np.column_stack(donors[1:])


def _passes(features: list[np.ndarray], forest: Forest, most: int) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield groups that share no feature, and each feature's place among them. Skip those never split on."""
    is_used = np.zeros(forest.n_features, bool)
    for tree in range(forest.n_trees):
        nodes = forest.select(tree, tree + 1)
        is_used[nodes.features[~nodes.is_leaf]] = True
        if is_used.all():
            break
    members: list[int] = []
    group_of_feature = np.full(forest.n_features, -1)
    for group, own in enumerate(features):
        if not is_used[own].any():
            continue
        if len(members) == most or group_of_feature[own].max() >= 0:
            yield members, group_of_feature
            members, group_of_feature = [], np.full(forest.n_features, -1)
        group_of_feature[own] = len(members)
        members.append(group)
    if members:
        yield members, group_of_feature


def _resolve_groups(groups: Groups, schema: Schema) -> tuple[list[str], list[np.ndarray]]:
    """Return the name and the features of each group, and then of each column that is in none."""
    names = schema.column_names
    if not isinstance(groups, Mapping | list | tuple | None):
        raise TypeError(f"groups must be a dict or a list of groups of columns, not {type(groups).__name__}.")
    position: dict[str | int, int] = {key: index for index, name in enumerate(names) for key in (index, name)}
    if isinstance(groups, Mapping):
        titles, members = list(map(str, groups)), [_positions(group, position) for group in groups.values()]
    else:
        members = [_positions(group, position) for group in groups or ()]
        titles = [" + ".join(names[column] for column in group) for group in members]
    alone = sorted(set(range(len(names))).difference(*members))
    starts = np.searchsorted(schema.column_of_feature, np.arange(len(names) + 1))
    features = [
        np.concatenate([np.arange(starts[column], starts[column + 1]) for column in group])
        for group in members + [[column] for column in alone]
    ]
    return titles + [names[column] for column in alone], features


def _positions(group: Iterable[str | int], position: dict[str | int, int]) -> list[int]:
    columns = [] if isinstance(group, str | Integral) else list(group)
    if not columns:
        raise ValueError(f"Each of the groups must be a list of one or more columns, but one is {group!r}.")
    if unknown := [key for key in columns if isinstance(key, bool | np.bool_) or key not in position]:
        raise ValueError(f"groups holds {quoted(unknown)}, which is no column name or position of the model.")
    return [position[key] for key in columns]
