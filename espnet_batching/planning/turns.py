"""Weigh groups of utterances: plan for seats, and let utterances take turns in them.

An epoch is a number of passes over the same seats. No group has more seats than
utterances, so no utterance comes twice in a pass, and so never twice in a batch.
"""

from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import (
    Array,
    ranges,
    run_starts,
    sort_keys,
    starts_of,
)
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cuts import find_cuts
from espnet_batching.planning.histogram import build_histogram


@dataclass(frozen=True)
class Turns:
    """`rows` are sorted so that neighbours are alike, and each seat draws on a few.

    A stratum is one group within one category, with `sizes` rows and `quotas` seats.
    On every pass each seat moves on by one row, so a stratum is covered in
    `size / quota` passes and all its utterances come equally often.
    """

    rows: Array
    sizes: Array
    quotas: Array
    passes: int

    def seated(self, turn: int) -> Array:
        """The row in each seat on a pass."""
        shifts = [
            turn * q % n
            for q, n in zip(self.quotas.tolist(), self.sizes.tolist(), strict=True)
        ]
        return self.rows[self._places(np.array(shifts))]

    def candidates(self, seats: Array) -> Array:
        """All rows that ever sit in `seats`. Neighbouring seats may share one."""
        first, last = self._places(0)[seats], self._places(self.sizes - 1)[seats]
        return self.rows[ranges(first, last - first + 1)]

    def longest(self, lengths: Array) -> Array:
        """The longest lengths that each seat must hold."""
        ordered = lengths.take(self.rows, axis=1)
        most = np.maximum.reduceat(ordered, self._places(0), axis=1)
        return np.maximum(most, ordered.take(self._places(self.sizes - 1), axis=1))

    def _places(self, shifts: Array | int) -> Array:
        sizes, quotas, origin = self.sizes, self.quotas, starts_of(self.sizes)
        places = np.repeat(sizes, quotas) * ranges(np.zeros_like(quotas), quotas)
        places += np.repeat(origin * quotas + shifts, quotas)
        places //= np.repeat(quotas, quotas)
        return places


def passes_needed(wanted: Array, available: Array) -> int:
    """How often the most repeated group comes in an epoch."""
    return max(int(np.ceil((wanted / np.maximum(available, 1)).max() - 1e-9)), 1)


def take_turns(
    lengths: Array,
    rows: Array,
    category: Array | None,
    budget: Budget,
    group: Array,
    wanted: Array,
) -> Turns:
    """Seat `rows` so that an epoch holds about `wanted[g]` utterances of group `g`."""
    histogram = build_histogram(lengths, rows, category, budget)
    rows = histogram.rows_of(find_cuts(histogram, budget).points)
    strata = group[rows].astype(np.int64)
    if category is not None:
        strata += category[rows].astype(np.int64) * len(wanted)
    rows = rows[sort_keys(strata)]
    starts = run_starts(strata)
    sizes, groups = np.diff(starts, append=len(rows)), strata[starts] % len(wanted)
    available = np.bincount(groups, sizes, len(wanted))
    passes = passes_needed(wanted, available)
    return Turns(
        rows,
        sizes,
        _apportion(wanted[groups] * sizes / available[groups] / passes, sizes),
        passes,
    )


def _apportion(exact: Array, sizes: Array) -> Array:
    """Round to whole seats, at least one each, keeping the total where that allows."""
    quotas = np.clip(np.floor(exact + 1e-9), 1, sizes).astype(np.int64)
    while missing := int(exact.sum() + 1e-6) - quotas.sum():
        step = np.sign(missing)
        able = np.flatnonzero(quotas < sizes if step > 0 else quotas > 1)
        if not len(able):
            break
        quotas[
            able[
                np.argsort(step * (quotas - exact)[able], kind="stable")[: abs(missing)]
            ]
        ] += step
    return quotas
