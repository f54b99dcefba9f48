"""Turn rows into columns, eight by eight."""

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import LANES, transpose_square
from fastforest.engine.runtime.pointers import Pointer


@step
def transpose(
    source: Pointer, source_stride: int, target: Pointer, target_stride: int, n_rows: int, n_columns: int
) -> None:
    """Copy rows that are `source_stride` apart to columns that are `target_stride` apart."""
    if min(n_rows, n_columns) < LANES:
        for row in range(n_rows):
            for column in range(n_columns):
                target[column * target_stride + row] = source[row * source_stride + column]
        return
    for first_row in range(0, n_rows, LANES):
        for first_column in range(0, n_columns, LANES):
            # The last squares overlap the ones before them.
            row, column = min(first_row, n_rows - LANES), min(first_column, n_columns - LANES)
            square, turned = source + (row * source_stride + column), target + (column * target_stride + row)
            transpose_square(square, source_stride, turned, target_stride)
