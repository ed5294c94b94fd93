"""Cut the histogram into boxes of utterances with similar lengths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from espnet_batching.planning.arrays import (
    Array,
    ranges,
    run_starts,
    stable_order,
    starts_of,
)
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.histogram import Histogram
from espnet_batching.planning.pools import Pools, make_pools

_MAX_DEPTH = 48
_FRACTION = 0.3


@dataclass(frozen=True)
class Cuts:
    """A tree of cuts, of which any number of the best ones make a partition.

    `points` lists the histogram's points so that each subtree is a range. A cut lies
    before `points[places[i]]`; the best comes first. `mates[i]` is the sum of the batch
    sizes of all boxes after `i` cuts, which is about the number of utterances whose
    batch-mates would repeat if boxes were never mixed.
    """

    histogram: Histogram
    budget: Budget
    points: Array
    places: Array
    mates: Array

    def pools(self, cuts: int) -> Pools:
        """The cells and pools that the first `cuts` make."""
        starts = np.append(run_starts(self.histogram.category), self.places[:cuts])
        return make_pools(self.histogram, self.budget, self.points, np.sort(starts))


def find_cuts(
    histogram: Histogram, budget: Budget, least_batches: float = 1, world_size: int = 1
) -> Cuts:
    """Cut every box in two, along the stream and at the length that saves most batches.

    A box counts as at least `least_batches`, which ends the cutting. A cut's worth
    is the batches it saves over the repeats it adds.
    """
    points = np.arange(len(histogram.counts))
    levels, ranks = zip(
        *(np.unique(stream, return_inverse=True) for stream in histogram.longest),
        strict=True,
    )
    search = _Search(
        histogram, budget, least_batches, world_size, levels, np.array(ranks)
    )
    starts = run_starts(histogram.category)
    spans = np.diff(starts, append=len(points))
    ceiling = np.full(len(starts), np.inf)
    roots = budget.sizes(np.maximum.reduceat(histogram.longest, starts, axis=1))
    root_mates = search.mates(np.add.reduceat(histogram.counts, starts), roots).sum()
    found: list[Array] = []
    while len(starts) and len(found) < _MAX_DEPTH:
        inside = ranges(starts, spans)
        points[inside], left, saved, added = search.best_cuts(points[inside], spans)
        cut = saved > 1e-9
        starts, spans, left, added = starts[cut], spans[cut], left[cut], added[cut]
        # A cut is never worth more than the one that made its box.
        worth = np.minimum(saved[cut] / np.maximum(added, 0.5), ceiling[cut])
        found.append(np.stack([starts + left, worth, added]))
        starts, spans = np.append(starts, starts + left), np.append(left, spans - left)
        divisible = spans > 1
        starts, spans, ceiling = (
            starts[divisible],
            spans[divisible],
            np.tile(worth, 2)[divisible],
        )
    places, worth, added = np.concatenate(found, axis=1)
    best = np.argsort(-worth, kind="stable")
    mates = np.maximum.accumulate(root_mates + np.append(0, np.cumsum(added[best])))
    return Cuts(histogram, budget, points, places[best].astype(np.int64), mates)


@dataclass(frozen=True)
class _Search:
    """Tries every cut of many boxes at once. A length is `levels[stream][rank]`."""

    histogram: Histogram
    budget: Budget
    least_batches: float
    world_size: int
    levels: tuple[Array, ...]
    ranks: Array

    def best_cuts(
        self, points: Array, spans: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The points reordered, and for each box: points to the left, saved, added."""
        box = np.repeat(np.arange(len(spans)), spans)
        # Adding a large step per box makes one running maximum start anew in each box.
        lift = box * self.ranks.shape[1]
        tried = [
            self._along(axis, points, spans, box, lift) for axis in self.histogram.axes
        ]
        ordered, left, saved, added = (
            np.array(part) for part in zip(*tried, strict=True)
        )
        axis, boxes = saved.argmax(axis=0), np.arange(len(spans))
        points = ordered[axis[box], np.arange(len(points))]
        return points, left[axis, boxes], saved[axis, boxes], added[axis, boxes]

    def mates(self, counts: Array, sizes: Array) -> Array:
        """About how many of a box's utterances keep their mates if it stays apart."""
        mates: Array = np.minimum(counts, np.floor(sizes) * self.world_size)
        return mates

    def _along(
        self, axis: int, points: Array, spans: Array, box: Array, lift: Array
    ) -> tuple[Array, Array, Array, Array]:
        points = points[stable_order(lift + self.ranks[axis][points])]
        ranks = self.ranks.take(points, axis=1)
        starts = starts_of(spans)
        lasts = starts + spans - 1
        size_upto = self._sizes(np.maximum.accumulate(ranks + lift, axis=1) - lift)
        backwards = np.maximum.accumulate((ranks - lift)[:, ::-1], axis=1)
        size_after = np.append(self._sizes(backwards[:, ::-1] + lift)[1:], 1)
        counts = self.histogram.counts[points]
        total = np.cumsum(counts)
        upto, after = total - (total - counts)[starts][box], total[lasts][box] - total
        batches = self._batches(upto, size_upto)
        saved = batches[lasts][box] - batches - self._batches(after, size_after)
        saved[lasts] = 0
        most = np.maximum.reduceat(saved, starts)
        winners = np.flatnonzero(saved == most[box])
        at = winners[run_starts(box[winners])]
        added = self.mates(upto[at], size_upto[at]) + self.mates(
            after[at], size_after[at]
        )
        added -= self.mates(upto[lasts], size_upto[lasts])
        # A box whose batch size suits even its cheapest point is done.
        cheapest = np.maximum.reduceat(self.point_sizes[points], starts)
        return points, at - starts + 1, most * (cheapest > size_upto[lasts]), added

    @cached_property
    def point_sizes(self) -> Array:
        return self.budget.sizes(self.histogram.longest)

    def _sizes(self, ranks: Array) -> Array:
        """Batch sizes with a part of their fraction.

        On several streams it may take more than one cut to make room for one more
        utterance, and the first must count for something.
        """
        longest = np.array([v[r] for v, r in zip(self.levels, ranks, strict=True)])
        sizes = self.budget.sizes(longest)
        if len(self.histogram.axes) > 1:
            exact = self.budget.cap / np.maximum(self.budget.cost(longest), 1e-9)
            sizes += _FRACTION * np.clip(exact - sizes, 0, 0.999)
        return sizes

    def _batches(self, counts: Array, sizes: Array) -> Array:
        batches: Array = np.maximum(counts / sizes, self.least_batches)
        if self.budget.min_size > 1:
            batches += (sizes < self.budget.min_size) * 1e3 * (counts + 1.0)
        return batches
