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

    def hardest(self, typical_too: bool = False) -> list[Ints]:
        """The longest in each stream, the widest, and each category's costliest."""
        batches = self._batches
        if not len(batches):
            return []
        sizes = self._sizes[batches]
        places = [*self._longest[:, batches].argmax(axis=1), sizes.argmax()]
        _, costliest = np.unique(self._categories[batches], return_index=True)
        places.extend(costliest[:MOST_CATEGORIES])
        if typical_too:
            for third in (1, 2):
                typical = np.sort(sizes)[len(sizes) * third // 3]
                places.append((sizes == typical).argmax())
        return [self._rows(batches[place]) for place in dict.fromkeys(places)]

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
            yield self._corpus.resized(rows, size)
            left = left[~np.isin(left, taken)]

    def _rows(self, batch: int) -> Ints:
        offsets = self._epoch.offsets
        return self._epoch.rows[offsets[batch] : offsets[batch + 1]]
