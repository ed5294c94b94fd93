"""Decide how many batches each cell has, and which pools fill them.

Cells overlap: a pool may also send members to the costlier cells that cover it. For
the same padding, that mixes batch-mates up to twice as well as separate cells do.
"""

from operator import le

import numpy as np

from espnet_batching.planning.budget import Budget
from espnet_batching.planning.covers import Covers
from espnet_batching.planning.pools import Pools
from espnet_batching.planning.skeleton import Skeleton

_MAX_MISSES = 128


class Seating:
    """Makes skeletons for one set of pools."""

    def __init__(self, pools: Pools, budget: Budget, world_size: int) -> None:
        self.pools = pools
        self.covers = Covers(pools, budget)
        self._world_size = world_size
        self._needs = self.covers.needs.T.tolist()
        self._limits = self.covers.limits.T.tolist()
        self._ends = np.searchsorted(pools.category, pools.category, "right").tolist()

    def skeleton(self, spread: float) -> Skeleton:
        """Seat the costliest pools first, so that cheaper ones can fill every batch.

        With a `spread` of 0, an utterance leaves its own cell only to fill a batch.
        """
        left = self.pools.counts.tolist()
        offers: dict[int, list[tuple[int, float]]] = {}
        if spread:
            triples = self.covers.offers(spread, self._world_size)
            for cell, pool, share in zip(*(a.tolist() for a in triples), strict=True):
                offers.setdefault(cell, []).append((pool, share))
        flows: list[int] = []
        batches: list[int] = []
        owners: list[int] = []
        for own, size in enumerate(self.covers.sizes.astype(np.int64).tolist()):
            wanted = [(pool, left[pool] * share) for pool, share in offers.get(own, ())]
            total = 0.0
            for _, want in wanted:  # sum() rounds differently between Python versions.
                total += want
            count = max(-(-left[own] // size), round((left[own] + total) / size))
            if not count:
                continue
            taken = {own: left[own]}
            room = count * size - left[own]
            left[own] = 0
            scale, due = min(1.0, room / total) if total else 0.0, 0.5
            for pool, want in wanted:
                due += want * scale
                if moved := min(int(due), left[pool], room):
                    taken[pool] = moved
                    left[pool] -= moved
                    due -= moved
                    room -= moved
            if room:
                room = self._fill(own, room, left, taken)
            for pool, moved in taken.items():
                flows += (pool, len(batches), moved)
            batches.append(count - room // size)
            owners.append(own)
        table = np.array(flows).reshape(-1, 3)
        pools, cells, counts = table[table[:, 2] > 0].T
        category = self.pools.category[owners]
        return Skeleton(
            pools, cells, counts, np.array(batches), category, self._world_size
        )

    def _fill(self, own: int, room: int, left: list[int], taken: dict[int, int]) -> int:
        """Take the costliest utterances that fit the cell, and return the room left."""
        limits, misses = self._limits[own], 0
        for pool in range(own + 1, self._ends[own]):
            if not left[pool]:
                continue
            if all(map(le, self._needs[pool], limits)):
                moved = min(room, left[pool])
                taken[pool] = taken.get(pool, 0) + moved
                left[pool] -= moved
                room -= moved
            else:
                misses += 1
            if not room or misses > _MAX_MISSES:
                break
        return room
