"""Hold on to one fit of an estimator that another thread may refit."""

from typing import TypeVar

_Model = TypeVar("_Model")


def this_fit(model: _Model) -> _Model:
    """Return an estimator that keeps the present fit, with nothing copied.

    A fit replaces the estimator's whole dictionary, so a second object that shares it keeps the old one.
    """
    kept = object.__new__(type(model))
    kept.__dict__ = model.__dict__
    return kept
