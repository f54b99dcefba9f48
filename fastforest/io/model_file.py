"""Save, load and pickle estimators.

An estimator is its class name, its parameters and its fitted attributes, whose names end in "_". To be
saved it need only inherit `SaveMixin` and be exported from `fastforest`.
"""

import importlib
import inspect
import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from fastforest.io.archive import check_version, read_archive, stamped, write_archive
from fastforest.io.atomic import replacing
from fastforest.io.checks import ModelFileError, reporting_damage, require
from fastforest.io.document import Decoder, Encoder
from fastforest.io.migrations import migrate


class SaveMixin:
    """Gives an estimator `save`, and pickles with the same versioned, checked data.

    It must come before ``BaseEstimator`` among the bases.
    """

    def save(self, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
        """Write the fitted model to one file, which `fastforest.load` opens.

        The file holds data and no code. A parameter that is not plain data, such as a function, is
        therefore saved as its default, with a warning; predictions do not depend on it.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced only once the new one is complete.
        keep_rows : bool, default=False
            Whether to save what is known of single training rows too: their out-of-bag estimates,
            clusters, weights, groups and classes. Predictions never need them.

        Raises
        ------
        TypeError
            If the model is of your own subclass. Use pickle or joblib for those.
        """
        check_is_fitted(self)
        writer = _Writer(keep_rows)
        document = writer.encode(self)
        with replacing(path) as file:
            write_archive(file, document, writer.arrays)

    def _without_rows(self) -> dict[str, Any]:
        """Return the attributes, but for those that tell of single training rows."""
        return _attributes(self)

    def _check_loaded(self) -> None:
        """Check, with `fastforest.io.checks`, the fitted attributes that kernels index with.

        Each `Schema`, `Bins`, `Forest` and nested estimator has already been checked in itself.
        """

    def __getstate__(self) -> dict[str, Any]:
        objects: list[Any] = []

        def leave_to_pickle(value: Any) -> dict[str, int]:
            objects.append(value)
            return {"pickled": len(objects) - 1}

        encoder, attributes = Encoder(leave_to_pickle), _attributes(self)
        fitted = {name: encoder.encode(value) for name, value in attributes.items() if _is_fitted_name(name)}
        others = {name: value for name, value in attributes.items() if name not in fitted}
        return stamped({"fitted": fitted, "arrays": encoder.arrays, "objects": objects, "others": others})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with reporting_damage():
            check_version(state)
            vars(self).update(state["others"])
            decoder = Decoder(state["arrays"], {"pickled": state["objects"].__getitem__})
            _restore(self, state["fitted"], decoder, state["version"])


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that was written by its `save` method.

    Loading runs no code from the file, and checks everything in it that could crash a prediction.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, or is in a newer format.
    """

    def build(content: dict[str, Any]) -> SaveMixin:
        kind = _exported(content["class"])
        if kind is None:
            raise ModelFileError(f"This release of fastforest has no estimator {content['class']!r}.")
        estimator = kind(**{name: decoder.decode(value) for name, value in content["parameters"].items()})
        _restore(estimator, content["fitted"], decoder, version)
        _check_parameters(estimator)
        return estimator

    try:
        with Path(path).expanduser().open("rb") as file, reporting_damage():
            version, document, arrays = read_archive(file)
            decoder = Decoder(arrays, {"estimator": build})
            model = decoder.decode(document)
            check_is_fitted(model)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {path}. {error}") from None
    return model


class _Writer(Encoder):
    """Encodes estimators for a file, where nothing can be left to pickle."""

    def __init__(self, keep_rows: bool) -> None:
        super().__init__(self._encode_estimator)
        self._keep_rows = keep_rows

    def _encode_estimator(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if _exported(kind.__name__) is not kind:
            raise TypeError(
                f"A model file holds only data and fastforest's own estimators, and {kind.__qualname__} is "
                "neither. Store this model with pickle or joblib instead."
            )
        _check_parameters(value)
        parameters = {name: self._encode_parameter(value, name) for name in value.get_params(deep=False)}
        is_whole = self._keep_rows or not any(map(_is_fitted_name, vars(value)))
        attributes = _attributes(value) if is_whole else value._without_rows()
        fitted = {name: self.encode(item) for name, item in attributes.items() if _is_fitted_name(name)}
        return {"estimator": {"class": kind.__name__, "parameters": parameters, "fitted": fitted}}

    def _encode_parameter(self, estimator: Any, name: str) -> Any:
        try:
            return self.encode(getattr(estimator, name))
        except TypeError:
            default = inspect.signature(type(estimator)).parameters[name].default
            default = None if default is inspect.Parameter.empty else default
            warnings.warn(
                f"A model file cannot hold {name}={getattr(estimator, name)!r}, so it is saved as "
                f"{default!r}. Predictions are unchanged, but set it again before refitting. "
                "pickle and joblib keep it.",
                stacklevel=2,
            )
            return self.encode(default)


def _exported(name: str) -> Any:
    """Return the estimator class that `fastforest` exports under a name, or None."""
    kind = getattr(importlib.import_module("fastforest"), name, None)
    return kind if isinstance(kind, type) and issubclass(kind, SaveMixin) else None


def _check_parameters(estimator: Any) -> None:
    """Check a fitted estimator's parameters, since some of them, such as `n_jobs`, are used to predict."""
    if hasattr(estimator, "_parameter_constraints") and any(map(_is_fitted_name, vars(estimator))):
        estimator._validate_params()


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _attributes(estimator: Any) -> dict[str, Any]:
    """Return an estimator's attributes, without those that are only caches."""
    return {
        name: value
        for name, value in vars(estimator).items()
        if not isinstance(getattr(type(estimator), name, None), cached_property | property)
        or not _is_fitted_name(name)
    }


def _restore(estimator: Any, fitted: dict[str, Any], decoder: Decoder, version: int) -> None:
    require(all(map(_is_fitted_name, fitted)), "the name of an attribute")
    vars(estimator).update(migrate({name: decoder.decode(value) for name, value in fitted.items()}, version))
    if fitted and getattr(estimator, "__sklearn_is_fitted__", lambda: True)():
        estimator._check_loaded()
