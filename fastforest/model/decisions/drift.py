"""Compare new rows with a model's `Profile` of its training rows.

A column's *shift* is the largest change in the share of its values that lie in one range (Kuiper's
statistic). Its *gaps* are the rows that the trees take for missing, which includes unseen levels. A change
counts only if it is large, and also more than two samples of one source would differ by.
"""

import warnings
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.data.aliases import Block
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.model.model import Model
from fastforest.model.stored import LEAST_ROWS, Profile

_FALSE_ALARMS = 1e-4  # the chance of any, over all columns
_COMPARISONS_AT_ONCE = 2**22
_WATCHED_COLUMNS, _WATCHED_ROWS, _LEAST_WATCHED_ROWS = 10, 256, 30
_IMPORTANT, _GROSS = 0.05, 0.3
_SCATTER = np.random.default_rng(0).random(2048)
_watched: WeakKeyDictionary[Profile, Profile] = WeakKeyDictionary()


class InputWarning(UserWarning):
    """An important column of the rows being predicted is very unlike what the model was fitted on."""


class Changes(NamedTuple):
    """By column: the share of gaps now and at fit, and what chance does not explain of gaps and shifts."""

    gaps: np.ndarray
    gaps_at_fit: np.ndarray
    shift: np.ndarray
    sure_gaps: np.ndarray
    sure_shift: np.ndarray


def count_below(profile: Profile, ranks: np.ndarray) -> np.ndarray:
    """Count ranked rows as the profile's `counts` do."""
    counts, step = np.zeros(profile.cuts.shape), max(1, _COMPARISONS_AT_ONCE // max(1, profile.cuts.size))
    for first in range(0, len(ranks), step):
        columns = np.ascontiguousarray(ranks[first : first + step, profile.features].T)
        counts += (columns[:, None, :] < profile.cuts[:, :, None]).sum(axis=2, dtype=np.int32)
    return counts


def compare(profile: Profile, shares: np.ndarray, n_rows: float) -> Changes:
    """Compare the shares of `n_rows` new rows that lie below each cut with the profile's."""
    were, rounding = profile.counts / profile.n_rows, LEAST_ROWS / 2 / profile.n_rows
    surprise = np.log(2 * max(1, len(were)) / _FALSE_ALARMS)
    gaps, old_gaps = (1 - shares[:, -1]).clip(0, 1), (1 - were[:, -1]).clip(0, 1)
    usual = gaps.clip(old_gaps - rounding, old_gaps + profile.n_rare / profile.n_rows + rounding).clip(0, 1)
    # On this scale a share has the same variance however near it is to 0 or 1.
    angle = 2 * np.abs(np.arcsin(np.sqrt(gaps)) - np.arcsin(np.sqrt(usual)))
    are_gaps_sure = angle**2 > 2 * surprise * (1 / n_rows + 1 / profile.n_rows)
    with np.errstate(divide="ignore", invalid="ignore"):  # a column may have no values on either side
        moves = shares / shares[:, -1:] - were / were[:, -1:]
        shift = moves.max(axis=1) - moves.min(axis=1)
        variance = 1 / (n_rows * shares[:, -1]) + 1 / profile.counts[:, -1]
        noise = np.sqrt((surprise + np.log(2 * surprise)) / 2 * variance) + 2 * rounding / were[:, -1]
    return Changes(
        gaps, old_gaps, shift, np.abs(gaps - usual) * are_gaps_sure, np.where(shift > noise, shift, 0)
    )


def importance_of(model: Model, profile: Profile) -> np.ndarray:
    """Return the importance of each profiled column. Where the model has none, they are equal."""
    if (importances := model.importances) is None:
        return np.ones(len(profile.features)) / max(1, len(profile.features))
    return importances[model.schema.column_of_feature[profile.features]]


class Watch:
    """Samples a stream of blocks for a gross change in an important column.

    It judges only at the end, since the first rows of a sorted file are unlike the whole.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._profile = model, model.profile
        self._counts: np.ndarray | None = None
        self._n_rows, self._squared_weights = 0, 0.0

    def add(self, block: Block) -> None:
        """Count a few rows of a block, weighted to stand for all of them."""
        n_rows, size = block.shape[0], min(block.shape[0], _WATCHED_ROWS)
        if self._profile is None or n_rows < _LEAST_WATCHED_ROWS:
            return
        if self._counts is None:
            if self._profile not in _watched:
                _watched[self._profile] = _most_important(self._model, self._profile)
            self._profile = _watched[self._profile]
            self._counts = np.zeros(self._profile.cuts.shape)
        for ranks in rank_blocks([block[scattered_rows(n_rows, size)]], self._model.bins, 1):
            self._counts += count_below(self._profile, ranks) * (n_rows / size)
        self._n_rows += n_rows
        self._squared_weights += n_rows**2 / size

    def warn(self) -> None:
        """Warn, once for all columns, of what has changed."""
        if self._profile is None or self._counts is None:
            return
        changes = compare(self._profile, self._counts / self._n_rows, self._n_rows**2 / self._squared_weights)
        gross = np.flatnonzero(np.maximum(changes.sure_gaps, changes.sure_shift) >= _GROSS).tolist()
        if gross:
            schema, features = self._model.schema, self._profile.features
            found = "; ".join(_told(schema.feature_names[features[one]], changes, one) for one in gross)
            message = f"The input is unlike the training data: {found}. "
            advice = "`inspection.check_input` and `fastforest check` tell more."
            warnings.warn(message + advice, InputWarning, stacklevel=2)


def scattered_rows(n_rows: int, size: int) -> np.ndarray:
    """Return a row from each of `size` equal runs. Even steps could keep time with a cycle in the data."""
    bounds = np.arange(size + 1) * n_rows // size
    return bounds[:-1] + (_SCATTER.take(np.arange(size), mode="wrap") * (bounds[1:] - bounds[:-1])).astype(
        np.intp
    )


def _most_important(model: Model, profile: Profile) -> Profile:
    importance = importance_of(model, profile)
    top = np.argsort(-importance, kind="stable")[:_WATCHED_COLUMNS]
    top = top[importance[top] >= min(_IMPORTANT, 0.5 / max(1, len(importance)))]
    return Profile(
        profile.n_rows, profile.features[top], profile.cuts[top], profile.counts[top], profile.n_rare[top]
    )


def _told(name: str, changes: Changes, place: int) -> str:
    if changes.sure_gaps[place] < _GROSS:
        return f"{changes.shift[place]:.0%} of the values of {name!r} have moved"
    now, before = changes.gaps[place], changes.gaps_at_fit[place]
    return f"{name!r} is missing or unseen in {now:.0%} of the rows, against {before:.0%} at fit"
