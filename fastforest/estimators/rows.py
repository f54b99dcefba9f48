"""What an estimator knows of single training rows, which a saved model leaves out unless it is asked."""

from typing import Any

NOT_SAVED = (
    "the model was saved without its rows. Save it with keep_rows=True (or --keep-rows), or fit it again."
)


class PerRow:
    """A fitted attribute with an entry for each training row. It says why, if it is absent."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None and self._name in vars(estimator).get("unsaved_", ()):
            raise AttributeError(f"{self._name} is not known: {NOT_SAVED}")
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")


def per_row_names(estimator: Any) -> list[str]:
    """Return the `PerRow` attributes that an estimator has."""
    kinds = type(estimator).__mro__
    return [name for name in vars(estimator) if any(isinstance(vars(k).get(name), PerRow) for k in kinds)]
