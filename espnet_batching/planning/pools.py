"""Pools: utterances that fit the same cells, and so may stand in for each other."""

from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import Array, run_starts
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cells import Cells
from espnet_batching.planning.histogram import Histogram

# Points share a pool if this many of their cheapest cells are the same.
_TELLING_COVERS = 3


@dataclass(frozen=True)
class Pools:
    """`points` lists the histogram's points pool after pool.

    `home` is the cheapest cell that holds a pool, and pools are sorted by it.
    """

    cells: Cells
    points: Array
    counts: Array
    longest: Array
    home: Array


def make_pools(
    histogram: Histogram, budget: Budget, points: Array, starts: Array
) -> Pools:
    """Make a cell for each run of `points`, and group the points by their cells."""
    longest = np.maximum.reduceat(histogram.longest[:, points], starts, axis=1)
    category = histogram.category[points[starts]]
    order = np.lexsort((-budget.cost(longest), category))
    cells = Cells.around(longest[:, order], category[order], budget)
    box = np.empty(len(points), np.int64)
    box[points] = np.repeat(np.argsort(order), np.diff(starts, append=len(points)))
    covers = box[None]
    if len(histogram.axes) > 1:
        covers = cells.covers(
            histogram.longest, box, histogram.axes, _TELLING_COVERS, True
        )
    points = np.lexsort(covers[::-1])
    starts = run_starts(np.append(0, np.diff(covers[:, points]).any(axis=0).cumsum()))
    return Pools(
        cells,
        points,
        np.add.reduceat(histogram.counts[points], starts),
        np.maximum.reduceat(histogram.longest[:, points], starts, axis=1),
        covers[0, points[starts]],
    )
