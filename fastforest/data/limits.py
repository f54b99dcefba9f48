"""The limits on input, and the sizes that bound memory while it is read."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24
# Category codes and exact values must each get a 16-bit rank of their own.
MAX_LEVELS = 65_000

BLOCK_BYTES = 64 * 2**20
# Data up to this size is decoded and encoded once. Anything larger is worked out again on each pass.
CACHE_BYTES = 400 * 2**20


def block_rows(n_features: int) -> int:
    """Return how many rows of float64 make a block."""
    # The floor keeps the Python work per column small beside the copying, however wide the table.
    return max(BLOCK_BYTES // (8 * max(n_features, 1)), 256)


def check_shape(n_rows: int | None, n_columns: int) -> None:
    """Refuse training data that is empty or past the limits. `n_rows` is None while unknown."""
    if n_rows == 0:
        raise no_rows_error(n_columns)
    if n_columns == 0:
        shape = f" (shape=({n_rows}, 0))" if n_rows else ""
        raise ValueError(f"X has 0 feature(s){shape} while a minimum of 1 is required.")
    if n_rows is not None and n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def no_rows_error(n_columns: int) -> ValueError:
    """Return the error for input without rows, in the words that scikit-learn's checks expect."""
    return ValueError(
        f"X has no rows: 0 sample(s) (shape=(0, {n_columns})) while a minimum of 1 is required."
    )
