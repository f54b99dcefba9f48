"""Save, load and pickle estimators.

An estimator is its class name, its parameters and its fitted attributes, whose names end in "_". Ours have
only one, ``fit_``. To be saved, it need only inherit `SaveMixin` and be exported from `fastforest`.
"""

import importlib
import inspect
import os
import warnings
from pathlib import Path

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastforest.data.aliases import Json
from fastforest.io.archive import check_version, read_archive, stamped, write_archive
from fastforest.io.atomic import replacing
from fastforest.io.checks import ModelFileError, reporting_damage, require
from fastforest.io.document import Decoder, Encoder
from fastforest.io.migrations import from_version_1
from fastforest.training.parameters import check_values
from fastforest.training.rows import Fit
from fastforest.training.unlabelled.imputation import Imputation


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

    def _suits(self, fit: object) -> bool:
        """Tell whether a loaded value, which is sound in itself, can be this estimator's ``fit_``."""
        raise NotImplementedError

    def __getstate__(self) -> Json:
        objects: list[object] = []

        def leave_to_pickle(value: object) -> dict[str, int]:
            objects.append(value)
            return {"pickled": len(objects) - 1}

        encoder, attributes = Encoder(leave_to_pickle), dict(vars(self))
        fitted = {name: encoder.encode(value) for name, value in attributes.items() if _is_fitted_name(name)}
        others = {name: value for name, value in attributes.items() if name not in fitted}
        return stamped({"fitted": fitted, "arrays": encoder.arrays, "objects": objects, "others": others})

    def __setstate__(self, state: Json) -> None:
        with reporting_damage():
            check_version(state)
            vars(self).update(state["others"])
            decoder = Decoder(state["arrays"], {"pickled": state["objects"].__getitem__})
            _restore(self, state["fitted"], decoder, state["version"])


def load(path: str | os.PathLike[str]) -> BaseEstimator:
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

    def build(content: Json) -> SaveMixin:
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

    def encode(self, value: Json) -> Json:
        has_rows = isinstance(value, Fit | Imputation) and not self._keep_rows
        return super().encode(value.without_rows() if has_rows else value)

    def _encode_estimator(self, value: BaseEstimator) -> Json:
        kind = type(value)
        if _exported(kind.__name__) is not kind:
            raise TypeError(
                f"A model file holds only data and fastforest's own estimators, and {kind.__qualname__} is "
                "neither. Store this model with pickle or joblib instead."
            )
        _check_parameters(value)
        parameters = {name: self._encode_parameter(value, name) for name in value.get_params(deep=False)}
        fitted = {
            name: self.encode(item) for name, item in dict(vars(value)).items() if _is_fitted_name(name)
        }
        return {"estimator": {"class": kind.__name__, "parameters": parameters, "fitted": fitted}}

    def _encode_parameter(self, estimator: BaseEstimator, name: str) -> Json:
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


def _exported(name: str) -> type[SaveMixin] | None:
    """Return the estimator class that `fastforest` exports under a name, or None."""
    kind = getattr(importlib.import_module("fastforest"), name, None)
    return kind if isinstance(kind, type) and issubclass(kind, SaveMixin) else None


def _check_parameters(estimator: BaseEstimator) -> None:
    """Check a fitted estimator's parameters, since some of them, such as `n_jobs`, are used to predict."""
    if "fit_" in vars(estimator):
        check_values(estimator)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _restore(estimator: SaveMixin, fitted: Json, decoder: Decoder, version: int) -> None:
    require(all(map(_is_fitted_name, fitted)), "the name of an attribute")
    attributes = {name: decoder.decode(value) for name, value in fitted.items()}
    if version == 1:
        attributes = from_version_1(type(estimator).__name__, vars(estimator), attributes)
    require("fit_" not in attributes or estimator._suits(attributes["fit_"]), "the kind of model")
    vars(estimator).update(attributes)
