"""Decide how many batches each cell has, and which pools fill them.

Cells overlap: a pool may also send members to the costlier cells that cover it. For
the same padding, that mixes batch-mates up to twice as well as separate cells do.
"""

from functools import cached_property
from operator import le

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.overlap import offers
from espnet_batching.planning.pools import Pools
from espnet_batching.planning.skeleton import Skeleton

_COVERS = 12
_MAX_MISSES = 256


class Seating:
    """Makes skeletons for one set of pools."""

    def __init__(self, pools: Pools, axes: list[int], world_size: int) -> None:
        self.pools = pools
        self._axes = axes
        self._world_size = world_size
        cells = pools.cells
        self._needs = pools.longest[axes].T.tolist()
        self._limits = cells.limits[axes].T.tolist()
        # A cell's own pools end here, and the pools of its category end there.
        self._own_ends = np.searchsorted(
            pools.home, np.arange(len(cells.sizes)), "right"
        ).tolist()
        self._ends = np.searchsorted(
            cells.category[pools.home], cells.category, "right"
        ).tolist()

    @cached_property
    def _covers(self) -> Array:
        pools = self.pools
        return pools.cells.covers(pools.longest, pools.home, self._axes, _COVERS, False)

    def skeleton(self, spread: float) -> Skeleton:
        """Seat the costliest pools first, so that cheaper ones can fill every batch.

        With a `spread` of 0, an utterance leaves its own cell only to fill a batch.
        """
        left = self.pools.counts.tolist()
        offered: dict[int, list[tuple[int, float]]] = {}
        if spread:
            triples = offers(self.pools, self._covers, spread, self._world_size)
            for cell, pool, share in zip(*(a.tolist() for a in triples), strict=True):
                offered.setdefault(cell, []).append((pool, share))
        flows: list[int] = []
        batches: list[int] = []
        owners: list[int] = []
        end = 0
        for own, size in enumerate(self.pools.cells.sizes.astype(np.int64).tolist()):
            start, end = end, self._own_ends[own]
            mine = left[start:end]
            stayers, wanted, total = sum(mine), [], 0.0
            for pool, share in offered.get(own, ()):
                wanted.append((pool, want := left[pool] * share))
                total += want  # sum() rounds differently between Python versions.
            count = -(-stayers // size)
            if total:
                count = max(count, round((stayers + total) / size))
            if not count:
                continue
            taken = dict(enumerate(mine, start))
            room = count * size - stayers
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
            if room == count * size:
                continue
            for pool, moved in taken.items():
                if moved:
                    flows += (pool, len(batches), moved)
            batches.append(count - room // size)
            owners.append(own)
        pools, cells, counts = np.fromiter(flows, np.int64).reshape(-1, 3).T
        category = self.pools.cells.category[owners]
        return Skeleton(
            pools, cells, counts, np.array(batches), category, self._world_size
        )

    def _fill(self, own: int, room: int, left: list[int], taken: dict[int, int]) -> int:
        """Take the costliest utterances that fit the cell, and return the room left."""
        limits, misses = self._limits[own], 0
        for pool in range(self._own_ends[own], self._ends[own]):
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
