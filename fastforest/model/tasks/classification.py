"""Class targets: the trees' values are shares of the classes, or of the second if there are only two."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn import metrics

from fastforest.data.sources.source import quoted
from fastforest.engine.criteria import Target
from fastforest.model.tasks.labels import number_classes
from fastforest.model.tasks.task import Evaluation, Supervised, Truth

_MANY_CLASSES = 1000
_MOST_SHARES_OF_MANY_CLASSES = 2**28  # 2 GiB
_MOST_CLASSES_SHOWN = 40


def _accuracy(task: Supervised, truth: Truth, values: np.ndarray) -> float:
    return float(truth.mean((task.encoded_predictions(values) == truth.encoded).all(axis=1)))


def _neg_brier_score(task: Supervised, truth: Truth, values: np.ndarray) -> float:
    """Average the outputs. Two classes count once, as in scikit-learn."""
    losses = []
    for shares, places in zip(task.probabilities(values), truth.encoded.T, strict=True):
        of_label = np.where(places < 0, 0, shares[np.arange(len(places)), places])
        squares = np.einsum("ij,ij->i", shares, shares) - 2 * of_label + 1
        losses.append(truth.mean(squares) / (2 if shares.shape[1] == 2 else 1))
    return -float(np.mean(losses))


@dataclass(frozen=True, eq=False)
class Classification(Supervised):
    """Predicts a class for each output."""

    classes: Sequence[np.ndarray] = ()

    estimator_type, score_name, out_of_bag_name = "classifier", "accuracy", "oob_decision_function_"
    error_name = "share of wrong labels"
    metric = staticmethod(metrics.accuracy_score)
    quick_scores: ClassVar = {None: _accuracy, "accuracy": _accuracy, "neg_brier_score": _neg_brier_score}

    @classmethod
    def learn(cls, y: np.ndarray, names: list[str] | None) -> tuple[Self, Target]:
        """Return the task, and each label's place among its output's classes."""
        classes, numbers = zip(*map(number_classes, y.T), strict=True)
        return cls(names, len(classes), list(classes)), Target(
            np.column_stack(numbers), tuple(map(len, classes))
        )

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return each label's place among the classes, or -1."""
        return np.column_stack(list(map(class_places, y.T, self.classes)))

    @property
    def _n_values(self) -> int:
        return 1 if self.n_classes == (2,) else sum(self.n_classes)

    def suits(self, n_values: int) -> bool:
        """Tell whether each output has classes, and each of those a value."""
        are_listed = all(isinstance(one, np.ndarray) and one.ndim == 1 and len(one) for one in self.classes)
        return (
            super().suits(n_values)
            and are_listed
            and (len(self.classes), self._n_values) == (self.n_outputs, n_values)
        )

    def check_size(self, n_rows: int, advice: str) -> None:
        """Refuse the rows-by-classes array that an identifier, taken for a target, would fill memory with."""
        if (
            n_classes := self._n_values
        ) > _MANY_CLASSES and n_rows * n_classes > _MOST_SHARES_OF_MANY_CLASSES:
            raise ValueError(
                f"Probabilities of {n_classes:,} classes for {n_rows:,} rows would take "
                f"{8 * n_rows * n_classes / 2**30:,.1f} GiB, and the limit past {_MANY_CLASSES:,} classes is "
                f"2 GiB. Is the target an identifier, or a number for a regressor? If not, {advice}."
            )

    @property
    def text_kinds(self) -> list[str]:
        """Labels that were text stay text."""
        return ["text" if isinstance(labels[0], str) else "any" for labels in self.classes]

    def additive(self, values: np.ndarray, whole: float = 1.0) -> np.ndarray:
        """Return the share of each class, output after output."""
        return np.concatenate((whole - values, values), -1) if self.n_classes == (2,) else values

    def encoded_predictions(self, values: np.ndarray) -> np.ndarray:
        """Return the place of each output's most probable class."""
        chosen = [shares.argmax(axis=1) for shares in self.probabilities(values)]
        return chosen[0][:, None] if len(chosen) == 1 else np.column_stack(chosen)

    def _labels(self, values: np.ndarray) -> list[np.ndarray]:
        return [
            labels[chosen]
            for labels, chosen in zip(self.classes, self.encoded_predictions(values).T, strict=True)
        ]

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the most probable label."""
        labels = self._labels(values)
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    def predict_at(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Return the second of two classes where its probability reaches `threshold`, and else the first."""
        if self.n_classes != (2,):
            return super().predict_at(values, threshold)
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be a number from 0 to 1, not {threshold!r}.")
        return self.classes[0][(self.answers(values)[:, 1] >= threshold).astype(np.intp)]

    def columns(self, values: np.ndarray, probabilities: bool = False) -> dict[str, np.ndarray]:
        """Return each output's label, followed if asked by its classes' probabilities."""
        columns, labels, shares = {}, self._labels(values), self.probabilities(values)
        titles = (self.titles(title, self.n_outputs) for title in ("prediction", "probability"))
        for output, (title, prefix) in enumerate(zip(*titles, strict=True)):
            columns[title] = labels[output]
            for place, label in enumerate(self.classes[output] if probabilities else ()):
                columns[f"{prefix}_{label}"] = shares[output][:, place]
        return columns

    @property
    def output_names(self) -> list[str]:
        """The name of each class."""
        prefixes = [f"{name} = " for name in super().output_names or ()] or [""]
        return [
            f"{prefix}{label!s}"
            for prefix, labels in zip(prefixes, self.classes, strict=True)
            for label in labels
        ]

    @property
    def answer_titles(self) -> list[str]:
        """The probability of each class."""
        return [f"P({name})" for name in self.output_names]

    def out_of_bag(self, values: np.ndarray) -> np.ndarray:
        """Return probabilities, with a last axis for the outputs if there are several."""
        shares, width = self.probabilities(values), max(self.n_classes)
        if len(shares) == 1:
            return shares[0]
        return np.stack([np.pad(one, ((0, 0), (0, width - one.shape[1]))) for one in shares], axis=-1)

    def encoded_metric(self, encoded: np.ndarray, predictions: np.ndarray) -> float:
        """Return the share of rows that are right in all outputs, however many classes those have."""
        return float((encoded == predictions).reshape(len(encoded), -1).all(axis=1).mean())

    def misses(self, truth: Truth, values: np.ndarray) -> np.ndarray:
        """Return the `class_scores` of the true classes."""
        rows, pairs = np.arange(len(values)), zip(self.probabilities(values), truth.encoded.T, strict=True)
        return np.column_stack([class_scores(shares)[rows, places] for shares, places in pairs])

    def error(self, truth: Truth, values: np.ndarray) -> float:
        """Return the share of wrong labels."""
        return 1 - _accuracy(self, truth, values)

    def evaluate(self, y: np.ndarray, predictions: np.ndarray) -> Evaluation:
        """Return the accuracy, each class's precision and recall, and the confusion matrix."""
        both = pa.array(np.concatenate([y, predictions])).dictionary_encode()
        classes, place = np.unique(both.dictionary.to_numpy(zero_copy_only=False), return_inverse=True)
        y, predictions = np.split(place[both.indices], 2)
        *rates, support = metrics.precision_recall_fscore_support(y, predictions, zero_division=0.0)
        labels, accuracy, n = list(map(str, classes)), float(np.mean(y == predictions)), len(classes)
        baseline = {"class": labels[support.argmax()], "accuracy": float(support.max() / len(y))}
        heading = "class", "precision", "recall", "f1", "rows"
        rows = list(
            zip(labels, *(rate.tolist() for rate in rates), support.astype(int).tolist(), strict=True)
        )
        tables: list[list[Sequence[object]]] = [
            [("", "accuracy"), ("model", accuracy), (f"always {baseline['class']}", baseline["accuracy"])],
            [heading, *rows],
        ]
        confusion = None
        if n <= _MANY_CLASSES:
            confusion = np.bincount(y * n + predictions, minlength=n * n).reshape(n, n).tolist()
        if confusion and n <= _MOST_CLASSES_SHOWN:
            tables.append(
                [("true \\ predicted", *labels), *((a, *b) for a, b in zip(labels, confusion, strict=True))]
            )
        by_class = [dict(zip(heading, row, strict=True)) for row in rows]
        return Evaluation(
            {"accuracy": accuracy, "baseline": baseline, "classes": by_class, "confusion_matrix": confusion},
            tables,
        )


def class_scores(shares: np.ndarray) -> np.ndarray:
    """Return one less each probability, but zero for the predicted class, so that no set is empty."""
    scores = 1 - shares
    scores[np.arange(len(shares)), shares.argmax(axis=1)] = 0
    return scores


def class_places(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's place among the classes, or -1."""
    present, numbers = number_classes(labels)
    place = {label: number for number, label in enumerate(classes.tolist())}
    places = np.array([place.get(label, -1) for label in present.tolist()], np.int32)
    if places.max() < 0:
        raise ValueError(
            f"y has none of the model's classes: it has {quoted(present.tolist())}, "
            f"and they are {quoted(classes.tolist())}."
        )
    return places[numbers]
