"""Group near-equal utterances, so that fitting takes no longer on a larger corpus."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import (
    Array,
    chunks,
    run_maxima,
    run_starts,
    sort_keys,
    starts_of,
    take_into,
    take_ranges,
)
from espnet_batching.planning.budget import MAX_BATCH_SIZE, Budget

_POINTS = 6000
_POINTS_PER_CATEGORY = 16

_Encoder = Callable[[Array | slice], Array]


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

    def category_of(some: Array | slice) -> Array:
        if category is None:
            return np.zeros(len(lengths[0][some]), np.int64)
        return category[some].astype(np.int64)

    def by_size(some: Array | slice) -> Array:
        sizes = budget.sizes(lengths[:, some]).astype(np.int64)
        return category_of(some) * (MAX_BATCH_SIZE + 1) + sizes

    room = 2 ** (63 - len(rows).bit_length()) // categories
    encode: _Encoder = by_size  # On one stream this loses nothing.
    if len(axes) > 1 or room <= MAX_BATCH_SIZE:
        sample = rows[: 8 * points]
        encode = _grid(lengths, sample, axes, budget, category_of, points, room)
    # Reading the streams in line order spares a cache miss for each row and stream.
    line_codes = np.empty(lengths.shape[1], np.int32)
    for part in chunks(len(line_codes)):
        some = encode(part)
        if some.max() > np.iinfo(line_codes.dtype).max:
            line_codes = line_codes.astype(np.int64)
        line_codes[part] = some
    codes = np.empty(len(rows), np.int64)
    for part in chunks(len(rows)):
        codes[part] = line_codes.take(rows[part])
    del line_codes
    order = sort_keys(codes)
    starts = run_starts(codes)
    del codes
    rows = take_into(order, rows)
    longest = run_maxima(lengths, rows, starts)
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
    category_of: _Encoder,
    points: int,
    room: int,
) -> _Encoder:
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

    def places(some: Array | slice) -> list[Array]:
        return [scale(lengths[i][some], i) - ends[i][0] for i in axes]

    def encode(codes: Array, places: list[Array], shift: int) -> Array:
        for i, place in zip(axes, places, strict=True):
            codes = codes * levels(i, shift) + (place >> shift)
        return codes

    sampled = category_of(sample), places(sample)

    def is_coarse_enough(shift: int) -> bool:
        fits = math.prod(levels(i, shift) for i in axes) <= room
        return fits and len(run_starts(np.sort(encode(*sampled, shift)))) <= points

    finest = bisect_left(range(31), True, key=is_coarse_enough)
    return lambda some: encode(category_of(some), places(some), finest)
