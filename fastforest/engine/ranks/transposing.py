"""Turn rows into columns, eight by eight."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.simd.lanes import LANES
from fastforest.engine.runtime.simd.transfers import transpose_square
from fastforest.engine.runtime.threads import Kernel, map_in_threads

_TASK_CELLS = 2**16  # a transposing copy of this size stays in the cache
_TASK_COLUMNS = 64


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


class _Job(NamedTuple):
    rows: Pointer
    columns: Pointer
    n_rows: int
    n_columns: int
    column_stride: int
    rows_per_task: int


@Kernel
def _transpose_rows(job: _Job, task: int, worker: int) -> None:
    first, width = task * job.rows_per_task, job.n_columns
    size = min(job.rows_per_task, job.n_rows - first)
    for column in range(0, width, _TASK_COLUMNS):
        source = job.rows + (first * width + column)
        target = job.columns + (column * job.column_stride + first)
        transpose(source, width, target, job.column_stride, size, min(_TASK_COLUMNS, width - column))


def _copy_turned(block: np.ndarray, target: np.ndarray, step: int, n_workers: int) -> None:
    def copy_rows(first: int) -> None:
        target[:, first : first + step] = block[first : first + step].T

    map_in_threads(copy_rows, range(0, len(block), step), n_workers)


def transposed(blocks: list[np.ndarray], n_workers: int) -> np.ndarray:
    """Return the columns of stacked blocks as the rows of a new matrix."""
    n_rows, n_columns, start = sum(map(len, blocks)), blocks[0].shape[1], 0
    columns = np.empty((n_columns, n_rows), np.result_type(*{block.dtype for block in blocks}))
    step = max(64, _TASK_CELLS // n_columns // 64 * 64)
    for block in blocks:
        if block.flags.c_contiguous and block.dtype == columns.dtype and block.size > _TASK_CELLS:
            job = _Job(as_input(block).ravel(), columns.ravel()[start:], len(block), n_columns, n_rows, step)
            _transpose_rows(job, -(-len(block) // step), n_workers)
        else:
            _copy_turned(block, columns[:, start : start + len(block)], step, n_workers)
        start += len(block)
    return columns
