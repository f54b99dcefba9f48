"""Read a supervised forest's training data, encode its target, and say how trees are to draw its rows."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastforest.data.aliases import Data, PerRow
from fastforest.data.dataset import Dataset, read_training
from fastforest.data.encoding.schema import Schema
from fastforest.engine.criteria import CRITERIA, Target
from fastforest.model.tasks import Supervised, Truth
from fastforest.model.tasks.labels import number_groups
from fastforest.training.class_weights import rows_with_weight, weigh_classes
from fastforest.training.options import Options
from fastforest.training.parameters import check_values
from fastforest.training.rows import Sampling

_SHARE_OF_A_BOOTSTRAP = 0.632  # of the rows, counting each once


@dataclass(frozen=True, eq=False)
class Labelled:
    """Training data with its target encoded. `weights` are the sample weights times the class weights."""

    dataset: Dataset
    task: Supervised
    target: Target
    weights: np.ndarray | None

    @property
    def truth(self) -> Truth:
        """The targets and sample weights, for scoring."""
        encoded = self.target.values
        y = self.task.scored_targets(self.dataset.y.reshape(len(encoded), -1), encoded)
        return Truth(y, encoded, self.dataset.sample_weight)


def check_options(options: Options) -> None:
    """Refuse parameters that are invalid, alone or together."""
    check_values(options)
    if not options.bootstrap and options.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. "
            "Either switch to `bootstrap=True` or set `max_sample=None`."
        )
    if not options.bootstrap and options.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True")
    if not options.bootstrap and options.calibrate:
        raise ValueError("calibrate=True needs bootstrap=True: otherwise no row is out of bag.")
    if not options.bootstrap and not options.replace:
        raise ValueError("replace=False needs bootstrap=True: otherwise trees draw no rows.")


def read_rows(
    options: Options,
    X: Data,
    y: PerRow,
    sample_weight: PerRow = None,
    groups: PerRow = None,
    earlier: Schema | None = None,
    **others: PerRow,
) -> Dataset:
    """Check training data and learn its schema. `earlier` is that of a fit which this one continues."""
    if y is None:
        raise ValueError(f"{type(options).__name__} requires y to be passed, but the target y is None.")
    if groups is not None and not options.bootstrap:
        raise ValueError("groups needs bootstrap=True: otherwise every tree has every group.")
    return read_training(
        *(X, y, sample_weight, groups),
        categorical_features=options.categorical_features,
        drop_missing_target=options.drop_missing_target,
        time_parts=options.time_parts,
        has_weight=partial(rows_with_weight, options.class_weight),
        earlier=earlier,
        others=others,
    )


def label(options: Options, dataset: Dataset) -> Labelled:
    """Learn the task from the targets, and weigh the rows."""
    if dataset.y.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
            "(n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=3,
        )
    task, target = options.forest_kind.task.learn(dataset.y.reshape(dataset.n_rows, -1), dataset.target_names)
    weights = dataset.sample_weight
    CRITERIA[options.criterion].check(target.values, weights)
    if options.needs_out_of_bag:
        task.check_size(dataset.n_rows, "set oob_score=False and do not calibrate")
    if options.class_weight is not None and not _balances_each_tree(options):
        weights = weigh_classes(
            options.class_weight, task.classes, target, weights, options.forest_kind.is_one_tree
        )
    return Labelled(dataset, task, target, weights)


def _balances_each_tree(options: Options) -> bool:
    return options.bootstrap and options.class_weight == "balanced_subsample"


def sampling_of(options: Options, labelled: Labelled) -> Sampling:
    """Return how each tree draws its rows."""
    groups, classes = labelled.dataset.groups, labelled.target.values
    if options.equal_class_draws and not options.bootstrap:
        raise ValueError("equal_class_draws needs bootstrap=True: otherwise trees draw no rows.")
    if options.equal_class_draws and (labelled.target.n_outputs > 1 or groups is not None):
        raise ValueError(
            "equal_class_draws needs one output and no groups. "
            "Use class_weight='balanced_subsample', which works with both."
        )
    return Sampling(
        n_rows=labelled.dataset.n_rows,
        weights=None if labelled.weights is None else labelled.weights.copy(),
        bootstrap=bool(options.bootstrap),
        max_samples=options.max_samples or (None if options.replace else _SHARE_OF_A_BOOTSTRAP),
        replace=bool(options.replace),
        groups=None if groups is None else number_groups(groups),
        strata=classes[:, 0] if options.equal_class_draws else None,
        balanced_labels=classes if _balances_each_tree(options) else None,
    )
