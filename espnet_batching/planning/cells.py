"""Cells: a batch size, and the longest lengths that a batch of that size can have."""

from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.budget import Budget

_PAIRS = 1 << 20
_LEAST_WINDOW = 12


@dataclass(frozen=True)
class Cells:
    """Sorted by category, then costliest first. `limits` is `(streams, cells)`."""

    sizes: Array
    limits: Array
    category: Array

    @classmethod
    def around(cls, longest: Array, category: Array, budget: Budget) -> "Cells":
        """The cells for boxes with these longest lengths, which must be in order."""
        sizes = budget.sizes(longest)
        # A whole batch size leaves some of the budget over, which buys longer limits.
        spare = budget.cap / sizes / np.maximum(budget.cost(longest), 1e-9)
        spare = np.clip(spare, 1, 1e3)
        limits = longest
        for scale in (np.sqrt(spare), spare):
            longer = np.floor(longest * scale).astype(np.int64)
            limits = np.where(budget.sizes(longer) == sizes, longer, limits)
        return cls(sizes, limits, category)

    def covers(
        self, needs: Array, known: Array, axes: list[int], most: int, ahead: bool
    ) -> Array:
        """For each column of `needs`, the `most` cheapest cells that can hold it.

        Cell `known` does, and the search is near it; among cheaper cells only if
        `ahead`. The result is `(most, columns)`, with -1 where there are no more.
        """
        widest = int(np.bincount(self.category).max())
        reach = min(widest, max(_LEAST_WINDOW, _PAIRS // len(known) // (1 + ahead)))
        width = reach + ahead * (reach - 1)

        def near(values: Array) -> Array:
            padded = np.pad(values, (reach - 1, width - reach), constant_values=-1)
            windows = np.lib.stride_tricks.sliding_window_view(padded[::-1], width)
            return windows[len(values) - 1 - known]

        holds = near(self.category.astype(np.int32)) == self.category[known][:, None]
        for axis in axes:
            holds &= near(self.limits[axis]) >= needs[axis][:, None]
        covers = np.full((most, len(known)), -1)
        columns = np.arange(len(known))
        for nth in range(min(most, width)):
            place = holds.argmax(axis=1)
            covers[nth] = np.where(
                holds[columns, place], known + width - reach - place, -1
            )
            holds[columns, place] = False
        return covers
