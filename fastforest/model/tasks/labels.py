"""Number labels: the classes of a target, and the groups of rows."""

import numpy as np
import pyarrow as pa

MAX_CLASSES = 2**16
_SMALL_RANGE = 2**16


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of one output, and each row's place among them."""
    if labels.dtype.kind in "OU":
        first_seen = _encode_objects(labels, "Unknown label type: classes")
        classes = first_seen.dictionary.to_numpy(zero_copy_only=False)
        _check_classes(classes)
        order = np.argsort(classes)
        return classes[order].astype(labels.dtype), np.argsort(order).astype(np.int32)[first_seen.indices]
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < _SMALL_RANGE:
        numbers = labels.astype(np.intp, copy=False)
        is_present = np.bincount(numbers) > 0
        return np.flatnonzero(is_present).astype(labels.dtype), (np.cumsum(is_present, dtype=np.int32) - 1)[
            numbers
        ]
    classes = np.unique(labels)
    _check_classes(classes)
    return classes, np.searchsorted(classes, labels).astype(np.int32)


def _encode_objects(labels: np.ndarray, subject: str) -> pa.DictionaryArray:
    try:
        return pa.chunked_array([pa.array(labels)]).dictionary_encode().combine_chunks()
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"{subject} must be values of one simple type ({error}).") from None


def _check_classes(classes: np.ndarray) -> None:
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError("Input y contains infinity, which cannot be a class.")
    if classes.dtype.kind == "f" and len(fractions := classes[classes != np.floor(classes)]):
        raise ValueError(
            f"Unknown label type: continuous. A classifier needs discrete classes, but y has values such as "
            f"{fractions[0]}; for a numeric target use a regressor."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it an identifier, "
            "or a number for a regressor?"
        )


def number_groups(groups: np.ndarray) -> np.ndarray:
    """Return each row's group as a number, in order of first appearance."""
    return np.array(_encode_objects(groups, "Unknown group type: groups").indices)
