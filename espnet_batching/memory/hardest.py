"""Picks the batches of a plan that must be tried before the plan is trusted."""

from collections.abc import Iterator

import numpy as np

from espnet_batching.memory.corpus import Corpus
from espnet_batching.planning.cost import Cost, Ints
from espnet_batching.planning.epochs import Epoch

MOST_CATEGORIES = 16


class Plan:
    """The batches of one epoch that are within the cap, or all of them."""

    def __init__(
        self, corpus: Corpus, cost: Cost, cap: float, oversize_too: bool = False
    ) -> None:
        self._corpus, self._cost = corpus, cost
        self._epoch: Epoch = corpus.plan(cost, cap)
        self._sizes = self._epoch.sizes
        self._longest = self._epoch.longest(corpus.lengths)
        self._costs = self._sizes * cost(self._longest)
        wanted = oversize_too | (self._costs <= cap)
        order = np.argsort(-self._costs, kind="stable")
        self._batches = order[wanted[order]]  # The costliest first, to win ties.
        firsts = self._epoch.rows[self._epoch.offsets[:-1]]
        known = corpus.categories
        self._categories = np.zeros_like(firsts) if known is None else known[firsts]

    @property
    def costliest(self) -> float:
        return float(self._costs[self._batches].max(initial=0))

    def hardest(self) -> list[Ints]:
        """The longest in each stream, the extremes, and each category's costliest."""
        longest = self._longest[:, self._batches]
        categories = self._categories[self._batches]
        places = [*map(np.argmax, longest), *self._extremes()] if longest.size else []
        if categories.any():
            _, costliest = np.unique(categories, return_index=True)
            places.extend(costliest[:MOST_CATEGORIES])
        return [self._rows(self._batches[place]) for place in dict.fromkeys(places)]

    def varied(self) -> list[Ints]:
        """The extremes, the widest first, and two batches of ordinary size."""
        sizes = self._sizes[self._batches]
        if not len(sizes):
            return []
        thirds = np.sort(sizes)[[len(sizes) // 3, len(sizes) * 2 // 3]]
        places = [*self._extremes(), *((sizes == size).argmax() for size in thirds)]
        return [self._rows(self._batches[place]) for place in dict.fromkeys(places)]

    def _extremes(self) -> list[np.intp]:
        """The widest batch, and those with the most of a stream or of its square.

        A step peaks at one of several moments, each with weights of its own, so the
        fit is furthest off where one term makes up as much of a batch as it can.
        """
        sizes = self._sizes[self._batches]
        longest = self._longest[:, self._batches].astype(float)
        return [(sizes * term).argmax() for term in (1, *longest, *longest**2)]

    def covering(self, cap: float) -> Iterator[Ints]:
        """Made-up batches, within a wider `cap`, that between them are as wide and
        as long as every batch of the plan.

        If these fit, so does the plan, for any model that never needs less memory
        for more data.
        """
        left = self._batches[np.argsort(-self._sizes[self._batches], kind="stable")]
        while len(left):
            size, corner, taken = self._sizes[left[0]], self._longest[:, left[0]], []
            for batch in left[self._categories[left] == self._categories[left[0]]]:
                wider = np.maximum(corner, self._longest[:, batch])
                if size * self._cost(wider) <= cap:
                    corner = wider
                    taken.append(batch)
            rows = np.concatenate([self._rows(batch) for batch in taken])
            yield self._corpus.filled(rows, size, self._cost)
            left = left[~np.isin(left, taken)]

    def _rows(self, batch: int) -> Ints:
        offsets = self._epoch.offsets
        return self._epoch.rows[offsets[batch] : offsets[batch + 1]]
