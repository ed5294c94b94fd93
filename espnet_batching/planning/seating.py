"""Decide how many batches each cell has, and which pools fill them.

Each pool has a cell of its own, sized for the pool's longest lengths. Cells overlap:
a pool may also send members to the costlier cells that cover it. Spreading a pool
that way mixes as well as a cell twice as wide, for the same padding.
"""

from operator import le

import numpy as np

from espnet_batching.planning.arrays import Array, starts_of
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.pools import Pools
from espnet_batching.planning.skeleton import Skeleton

_COVERS = 12
_ROUNDS = 5
_MAX_MISSES = 128


class Seating:
    """Makes skeletons for one set of pools."""

    def __init__(self, pools: Pools, budget: Budget, world_size: int) -> None:
        self.pools = pools
        self._world_size = world_size
        self._sizes = budget.sizes(pools.longest)
        self._boxes = pools.longest[budget.cost.streams() or [0]]
        self._box_list = self._boxes.T.tolist()
        self._category_end = np.searchsorted(
            pools.category, pools.category, "right"
        ).tolist()
        self._links: tuple[Array, Array] | None = None

    def skeleton(self, spread: float) -> Skeleton:
        """Seat the costliest pools first, so that cheaper ones can fill every batch.

        With a `spread` of 0, an utterance leaves its own cell only to fill a batch.
        """
        left = self.pools.counts.tolist()
        sizes = self._sizes.astype(np.int64).tolist()
        offers = self._offers(spread) if spread else [[]] * len(left)
        flows: list[int] = []
        batches: list[int] = []
        owners: list[int] = []
        for own, size in enumerate(sizes):
            wanted = [(pool, left[pool] * share) for pool, share in offers[own]]
            total = sum(count for _, count in wanted)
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
        pool_of, cell_of, moved_of = table[table[:, 2] > 0].T
        category = self.pools.category[owners]
        return Skeleton(
            pool_of, cell_of, moved_of, np.array(batches), category, self._world_size
        )

    def _fill(self, own: int, room: int, left: list[int], taken: dict[int, int]) -> int:
        """Take the costliest utterances that fit the cell, and return the room left."""
        boxes, misses = self._box_list, 0
        for pool in range(own + 1, self._category_end[own]):
            if not left[pool]:
                continue
            if all(map(le, boxes[pool], boxes[own])):
                moved = min(room, left[pool])
                taken[pool] = taken.get(pool, 0) + moved
                left[pool] -= moved
                room -= moved
            else:
                misses += 1
            if not room or misses > _MAX_MISSES:
                break
        return room

    def _offers(self, spread: float) -> list[list[tuple[int, float]]]:
        """For each cell: other pools, and the share of their rest that it should take.

        This is the Blahut-Arimoto iteration: a pool goes to a cell in proportion to the
        cell's batches, and exponentially less as the cell wastes more. Pools whose
        members often meet again spread further.
        """
        if self._links is None:
            self._links = self._find_covers()
        cells, covers = self._links
        counts = self.pools.counts
        waste = (1 / self._sizes[cells] - 1 / self._sizes) * (self._world_size / spread)
        batches = np.full(len(counts), float(self._world_size))
        crowding = np.full(len(counts), 0.1)
        for _ in range(_ROUNDS):
            # Close to exp(-x), in operations that round the same on every CPU, as all
            # ranks must arrive at one plan.
            fall = 1 / (1 + waste / (8 * self._world_size * crowding))
            for _ in range(3):
                fall *= fall
            shares = covers * fall * batches[cells]
            shares /= shares.sum(axis=0)
            batches = (
                np.bincount(cells.ravel(), (shares * counts).ravel()) / self._sizes
                + 1e-9
            )
            steps = np.maximum(batches / self._world_size, 1)
            crowding = np.sqrt(
                crowding * np.maximum((shares**2 / steps[cells]).sum(axis=0), 1e-4)
            )
        of_rest = shares / np.maximum(np.cumsum(shares, axis=0), 1e-300)
        link, pool = np.nonzero(shares[1:] * counts > 0.05)
        offers: list[list[tuple[int, float]]] = [[] for _ in counts]
        chosen = (
            cells[1:][link, pool].tolist(),
            pool.tolist(),
            of_rest[1:][link, pool].tolist(),
        )
        for cell, one, share in zip(*chosen, strict=True):
            offers[cell].append((one, share))
        return offers

    def _find_covers(self) -> tuple[Array, Array]:
        """Each pool's own cell and the nearest that cover it, and which of those exist."""
        category = self.pools.category
        own = np.arange(len(category))
        window = min(int(np.bincount(category).max()), max(_COVERS, 2**19 // len(own)))
        earlier = np.maximum(own[:, None] - np.arange(window), -1)
        covering = (earlier >= 0) & (category[earlier] == category[:, None])
        for stream in self._boxes:
            covering &= stream[earlier] >= stream[:, None]
        pool, back = np.nonzero(covering)
        nth = np.arange(len(pool)) - starts_of(covering.sum(axis=1))[pool]
        near = nth < _COVERS
        cells = np.tile(own, (min(_COVERS, window), 1))
        covers = np.zeros(cells.shape, bool)
        cells[nth[near], pool[near]] = (pool - back)[near]
        covers[nth[near], pool[near]] = True
        return cells, covers
