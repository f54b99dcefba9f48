"""Class targets: weighting them, and turning leaf values into probabilities and labels."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils._param_validation import StrOptions

from fastforest.data.dataset import Dataset
from fastforest.data.ranks.ranking import take_rows
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Grown, Sampler
from fastforest.engine.trees.votes import with_votes
from fastforest.estimators.base import BaseForest, Training
from fastforest.estimators.fitted import join_rows, on_one_fit
from fastforest.estimators.rows import PerRow
from fastforest.io.checks import check_array, require
from fastforest.model.labelled_rows import score_by
from fastforest.model.labels import as_columns, check_probability_size, number_classes
from fastforest.training.class_weights import rows_with_weight, weigh_classes
from fastforest.training.out_of_bag import score_estimated_rows

CLASSIFICATION_CONSTRAINTS = {
    "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
    "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
    "equal_class_draws": ["boolean"],
    "voting": [StrOptions({"soft", "hard"})],
}
_SHARES_PER_BLOCK = 2**22


class ForestClassifier(ClassifierMixin, BaseForest):
    """A forest whose leaves hold the shares of classes."""

    class_weight: Any
    equal_class_draws: bool = False
    voting: str = "soft"
    _balances_counts = False
    classes_: Any
    n_classes_: Any
    oob_decision_function_ = PerRow()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode_target(self, dataset: Dataset) -> tuple[Target, np.ndarray | None, dict[str, Any]]:
        classes, numbers = zip(*map(number_classes, as_columns(dataset.y).T), strict=True)
        target = Target(np.column_stack(numbers), tuple(map(len, classes)))
        if self.oob_score:
            check_probability_size(dataset.n_rows, target.n_values, "set oob_score=False")
        weights = dataset.sample_weight
        if self.class_weight is not None and not self._balances_each_tree():
            weights = weigh_classes(self.class_weight, classes, target, weights, self._balances_counts)
        attributes = {
            "classes_": _one_or_list(list(classes)),
            "n_classes_": _one_or_list(list(target.n_classes)),
        }
        return target, weights, attributes

    def _has_weight(self, y: np.ndarray) -> np.ndarray | None:
        return rows_with_weight(self.class_weight, y)

    def _balances_each_tree(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _sampling(self, training: Training) -> dict[str, Any]:
        labels = training.target.values if self._balances_each_tree() else None
        strata = self._strata(training) if self.equal_class_draws else None
        return super()._sampling(training) | {"balanced_labels": labels, "strata": strata}

    def _strata(self, training: Training) -> np.ndarray:
        if not self.bootstrap:
            raise ValueError("equal_class_draws needs bootstrap=True: otherwise trees draw no rows.")
        if training.target.n_outputs > 1 or training.dataset.groups is not None:
            raise ValueError(
                "equal_class_draws needs one output and no groups. "
                "Use class_weight='balanced_subsample', which works with both."
            )
        return training.target.values[:, 0]

    def _grow(self, training: Training, sampler: Sampler, seeds: np.ndarray) -> Grown:
        grown = super()._grow(training, sampler, seeds)
        if self.voting == "hard":
            return grown._replace(forest=with_votes(grown.forest, training.target.n_classes))
        return grown

    def _score_out_of_bag(self, training: Training, means: np.ndarray) -> dict[str, Any]:
        target = training.target
        shares = shares_by_output(means, target.n_classes)
        chosen = np.column_stack([share.argmax(axis=1) for share in shares])
        y, chosen = (array[:, 0] if target.n_outputs == 1 else array for array in (target.values, chosen))
        scorer = self.oob_score if callable(self.oob_score) else _share_right
        if len(shares) > 1:
            width = max(target.n_classes)
            shares = [
                np.stack([np.pad(share, ((0, 0), (0, width - share.shape[1]))) for share in shares], axis=-1)
            ]
        score = score_estimated_rows(scorer, y, chosen, means, training.weights)
        return {"oob_decision_function_": shares[0], "oob_score_": score}

    def _check_loaded(self) -> None:
        super()._check_loaded()
        for classes in self._class_lists():
            check_array(classes, "classes_", np.generic, (None,))
        counts = [len(classes) for classes in self._class_lists()]
        require(min(counts) and self.forest_.n_values == (1 if counts == [2] else sum(counts)), "classes_")
        require(np.atleast_1d(self.n_classes_).tolist() == counts, "n_classes_")

    def _mean_values(self, X: Any) -> np.ndarray:
        blocks, n_rows = [], 0
        for ranks in self._walkable(X):
            n_rows += ranks.shape[0]
            check_probability_size(n_rows, self.forest_.n_values, "use predict or predict_batches")
            blocks.append(self._mean_of(ranks))
        return join_rows(blocks)

    def _class_lists(self) -> list[np.ndarray]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _shares(self, means: np.ndarray) -> list[np.ndarray]:
        return shares_by_output(means, (self.n_classes_,) if self.n_outputs_ == 1 else tuple(self.n_classes_))

    def _labels(self, means: np.ndarray) -> np.ndarray:
        pairs = zip(self._class_lists(), self._shares(means), strict=True)
        labels = [classes[shares.argmax(axis=1)] for classes, shares in pairs]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    @on_one_fit
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        blocks = self._walkable(X)
        step = max(1, _SHARES_PER_BLOCK // self.forest_.n_values)
        parts = (
            take_rows(ranks, slice(start, start + step))
            for ranks in blocks
            for start in range(0, ranks.shape[0], step)
        )
        return join_rows([self._labels(self._mean_of(ranks)) for ranks in parts])

    @on_one_fit
    def predict_proba(self, X: Any) -> Any:
        """Predict each class's probability: its mean share in the row's leaves.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list of them with many outputs
            Columns follow ``classes_``.
        """
        return _one_or_list(self._shares(self._mean_values(X)))

    @on_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on some rows. The arguments are as in `fit`, so they may name columns."""
        return score_by(accuracy_score, self._labels, self, X, y, sample_weight)

    @on_one_fit
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return _one_or_list([np.log(shares) for shares in self._shares(self._mean_values(X))])


def shares_by_output(means: np.ndarray, n_classes: tuple[int, ...]) -> list[np.ndarray]:
    """Divide mean leaf values into each output's class probabilities."""
    if n_classes == (2,):
        return [np.concatenate((1.0 - means, means), 1)]
    return [means] if len(n_classes) == 1 else np.split(means, np.cumsum(n_classes[:-1]), axis=1)


def _one_or_list(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _share_right(y: np.ndarray, chosen: np.ndarray) -> float:
    return float((y == chosen).reshape(len(y), -1).all(axis=1).mean())
