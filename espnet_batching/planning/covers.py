"""Which cells can hold the members of which pools.

Each pool has a cell of its own, with the largest batch size that fits the pool.
"""

from functools import cached_property

import numpy as np

from espnet_batching.planning.arrays import Array, starts_of
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.pools import Pools

_NEAREST = 12
_PAIRS = 1 << 19
_ROUNDS = 5


class Covers:
    """`needs` are the pools' longest lengths and `limits` what their cells allow."""

    def __init__(self, pools: Pools, budget: Budget) -> None:
        self._pools = pools
        self.sizes = budget.sizes(pools.longest)
        # A whole batch size leaves some of the budget over, which buys longer limits.
        spare = budget.cap / self.sizes / np.maximum(budget.cost(pools.longest), 1e-9)
        spare = np.clip(spare, 1, 1e3)
        limits = pools.longest
        for scale in (np.sqrt(spare), spare):
            longer = np.floor(pools.longest * scale)
            limits = np.where(budget.sizes(longer) == self.sizes, longer, limits)
        streams = budget.cost.streams() or [0]
        self.needs, self.limits = pools.longest[streams], limits[streams]

    def offers(self, spread: float, world_size: int) -> tuple[Array, Array, Array]:
        """Triples of a cell, a pool, and the share of that pool's rest for the cell.

        This is the Blahut-Arimoto iteration: a pool goes to a cell in proportion to
        the cell's batches, and exponentially less as the cell wastes more. Pools whose
        members often meet again spread further.
        """
        cells, exists = self._nearest
        counts = self._pools.counts
        waste = (1 / self.sizes[cells] - 1 / self.sizes) / spread
        batches = np.full(len(counts), float(world_size))
        crowding = np.full(len(counts), 0.1)
        for _ in range(_ROUNDS):
            # Close to exp(-x), in operations that round the same on every CPU, as all
            # ranks must arrive at one plan.
            fall = 1 / (1 + waste / (8 * crowding))
            for _ in range(3):
                fall *= fall
            shares = exists * fall * batches[cells]
            shares /= shares.sum(axis=0)
            loads = np.bincount(cells.ravel(), (shares * counts).ravel())
            batches = loads / self.sizes + 1e-9
            steps = np.maximum(batches / world_size, 1)
            meetings = (shares * shares / steps[cells]).sum(axis=0)
            crowding = np.sqrt(crowding * np.maximum(meetings, 1e-4))
        of_rest = shares / np.maximum(np.cumsum(shares, axis=0), 1e-300)
        link, pool = np.nonzero(shares[1:] * counts > 0.05)
        return cells[1:][link, pool], pool, of_rest[1:][link, pool]

    @cached_property
    def _nearest(self) -> tuple[Array, Array]:
        """Each pool's own cell, then the nearest costlier ones that cover it.

        Both arrays are `(links, pools)`; the second says which links exist.
        """
        category = self._pools.category
        own = np.arange(len(category))
        widest = int(np.bincount(category).max())
        window = min(widest, max(_NEAREST, _PAIRS // len(own)))
        earlier = np.maximum(own[:, None] - np.arange(window), -1)
        covering = (earlier >= 0) & (category[earlier] == category[:, None])
        for need, limit in zip(self.needs, self.limits, strict=True):
            covering &= limit[earlier] >= need[:, None]
        pool, back = np.nonzero(covering)
        nth = np.arange(len(pool)) - starts_of(covering.sum(axis=1))[pool]
        near = nth < _NEAREST
        cells = np.tile(own, (min(_NEAREST, window), 1))
        exists = np.zeros(cells.shape, bool)
        cells[nth[near], pool[near]] = (pool - back)[near]
        exists[nth[near], pool[near]] = True
        return cells, exists
