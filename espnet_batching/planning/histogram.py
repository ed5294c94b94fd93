"""Group near-equal utterances, so that fitting takes no longer on a larger corpus."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import (
    Array,
    chunks,
    run_starts,
    sort_keys,
    starts_of,
    take_ranges,
)
from espnet_batching.planning.budget import MAX_BATCH_SIZE, Budget

_POINTS = 6000
_POINTS_PER_CATEGORY = 16


@dataclass(frozen=True)
class Histogram:
    """`rows` holds each point's utterances in turn; `longest` is `(streams, points)`.

    `axes` are the streams that can tell points apart by cost. Points are sorted by
    category.
    """

    rows: Array
    counts: Array
    longest: Array
    category: Array
    axes: list[int]

    def rows_of(self, points: Array) -> Array:
        """The utterances of `points`, in that order."""
        return take_ranges(
            self.rows, starts_of(self.counts)[points], self.counts[points]
        )


def build_histogram(
    lengths: Array, rows: Array, category: Array | None, budget: Budget
) -> Histogram:
    """Bin `rows`, whose order must be unrelated to their lengths."""
    categories = 1 if category is None else int(category.max()) + 1
    points = max(_POINTS, _POINTS_PER_CATEGORY * categories)
    axes = _axes(lengths, budget)

    def category_of(some: Array) -> Array:
        return np.zeros(len(some), np.int64) if category is None else category[some]

    def by_size(some: Array) -> Array:
        sizes = budget.sizes(lengths.take(some, axis=1)).astype(np.int64)
        return category_of(some).astype(np.int64) * (MAX_BATCH_SIZE + 1) + sizes

    room = 2 ** (63 - len(rows).bit_length()) // categories
    if len(axes) == 1 and room > MAX_BATCH_SIZE:
        encode = by_size  # On one stream this loses nothing.
    else:
        encode = _grid(
            lengths, rows[: 8 * points], axes, budget, category_of, points, room
        )
    codes = np.empty(len(rows), np.int64)
    for part in chunks(len(rows)):
        codes[part] = encode(rows[part])
    order = sort_keys(codes)
    starts = run_starts(codes)
    del codes
    rows = rows[order]
    longest = np.array(
        [np.maximum.reduceat(stream[rows], starts) for stream in lengths]
    )
    counts = np.diff(starts, append=len(rows))
    return Histogram(
        rows, counts, longest.astype(np.int64), category_of(rows[starts]), axes
    )


def _axes(lengths: Array, budget: Budget) -> list[int]:
    """The streams that matter to the cost, vary, and are no copy of an earlier one."""
    axes: list[int] = []
    for i in budget.cost.streams():
        stream = lengths[i]
        if np.ptp(stream) and not any(np.array_equal(stream, lengths[j]) for j in axes):
            axes.append(i)
    return axes or [0]


def _grid(
    lengths: Array,
    sample: Array,
    axes: list[int],
    budget: Budget,
    category_of: Callable[[Array], Array],
    points: int,
    room: int,
) -> Callable[[Array], Array]:
    """Number the cells of the finest grid on which the sample has at most `points`.

    A float's leading bits are a logarithmic scale that is the same on every CPU.
    The offsets make one step of any axis about the same share of the cost.
    """
    typical = lengths.take(sample, axis=1).mean(axis=1) + 1
    doubled = typical[:, None] * (1 + np.eye(len(typical)))
    slopes = (budget.cost(doubled) - budget.cost(typical)) / typical
    offsets = (
        np.maximum(budget.cost(typical) / np.maximum(slopes, 1e-20) - typical, 0) + 1
    )

    def scale(values: Array, axis: int) -> Array:
        return (
            (values + offsets[axis]).astype(np.float32).view(np.int32).astype(np.int64)
        )

    ends = {i: scale(np.array([lengths[i].min(), lengths[i].max()]), i) for i in axes}

    def levels(axis: int, shift: int) -> int:
        return int(np.ptp(ends[axis]) >> shift) + 1

    def encode(some: Array, shift: int) -> Array:
        codes = category_of(some).astype(np.int64)
        for i in axes:
            codes = codes * levels(i, shift) + (
                scale(lengths[i][some], i) - ends[i][0] >> shift
            )
        return codes

    def is_coarse_enough(shift: int) -> bool:
        fits = math.prod(levels(i, shift) for i in axes) <= room
        return fits and len(run_starts(np.sort(encode(sample, shift)))) <= points

    finest = bisect_left(range(31), True, key=is_coarse_enough)
    return lambda some: encode(some, finest)
