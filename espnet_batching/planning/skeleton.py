"""The part of a plan that is the same in every epoch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from espnet_batching.planning.arrays import (
    Array,
    ranges,
    stable_order,
    starts_of,
    sum_by,
)


@dataclass(frozen=True)
class Repeat:
    """The expected repeat share, and the standard deviation of one epoch's."""

    share: float = 0.0
    deviation: float = 0.0

    @property
    def unlucky(self) -> float:
        """A share that fewer than one epoch in a hundred exceeds."""
        return min(self.share + 2.5 * self.deviation, 1.0)


@dataclass(frozen=True)
class Skeleton:
    """How many utterances each pool sends to each cell, and each cell's batches.

    Flow `i` sends `count[i]` members of `pool[i]` to `cell[i]`; flows are sorted by
    cell. A cell splits what it gets evenly into `batches[cell]` batches, and any of
    them fits the budget. The last cells may have no batches: they take the utterances
    that an epoch leaves out. All batches, cell after cell, are dealt to the ranks
    in turn, so one step holds batches of the same cell or of neighbours.
    """

    pool: Array
    cell: Array
    count: Array
    batches: Array
    category: Array
    world_size: int

    @cached_property
    def loads(self) -> Array:
        """The utterances in each cell."""
        return sum_by(self.cell, self.count, len(self.batches))

    @property
    def steps(self) -> int:
        """Steps per epoch, once each category fills its last step."""
        return int((-(-sum_by(self.category, self.batches) // self.world_size)).sum())

    def below(self, rank: int) -> Array:
        """How many of each flow's utterances go to the ranks below `rank`."""
        world = self.world_size
        batches = np.where(self.batches > 0, self.batches, world)[self.cell]
        first = starts_of(self.batches)[self.cell]

        def batches_below(count: Array) -> Array:
            ends = np.stack([first, first + count])
            dealt = ends // world * rank + np.minimum(ends % world, rank)
            below: Array = dealt[1] - dealt[0]
            return below

        # A cell's utterances go round its batches, and those go round the ranks.
        start = starts_of(self.count) - starts_of(self.loads)[self.cell]
        rounds, rest = np.divmod(np.stack([start, start + self.count]), batches)
        whole: Array = (rounds[1] - rounds[0]) * batches_below(batches)
        return whole + batches_below(rest[1]) - batches_below(rest[0])

    def share(self, rank: int) -> "Skeleton":
        """One rank's part."""
        if self.world_size == 1:
            return self
        dealt = (np.cumsum(self.batches) - rank - 1) // self.world_size + 1
        count = self.below(rank + 1) - self.below(rank)
        return Skeleton(
            self.pool, self.cell, count, np.diff(dealt, prepend=0), self.category, 1
        )

    def sizes(self) -> Array:
        """The size of every batch, cell after cell."""
        size, larger = np.divmod(self.loads, np.maximum(self.batches, 1))
        counts = (
            np.stack([larger, self.batches - larger], axis=1)
            * (self.batches > 0)[:, None]
        )
        return np.repeat(np.stack([size + 1, size], axis=1).ravel(), counts.ravel())

    def repeat(self) -> Repeat:
        ranks = sample_ranks(self.world_size, 4)
        met, mated, noise = np.sum(
            [self.share(rank)._meetings() for rank in ranks], axis=0
        )
        if not mated:
            return Repeat()
        variance = 2 * noise * len(ranks) / self.world_size
        return Repeat(float(met / mated), float(np.sqrt(variance) / mated))

    def _meetings(self) -> tuple[float, float, float]:
        """Summed over utterances: the share of mates met again, 1, and its variance."""
        loads, batches = self.loads, np.maximum(self.batches, 1)
        size, larger = np.divmod(loads, batches)
        pairs = size * ((size - 1) * batches + 2 * larger)
        mated = np.where(size > 1, loads, 2 * larger * size) * (self.batches > 0)
        live = (self.count > 0) & (mated[self.cell] > 0)
        if not live.any():
            return 0.0, 0.0, 0.0
        pool, cell, count = (
            self.pool[live],
            self.cell[live],
            self.count[live].astype(float),
        )
        flows = np.bincount(cell, minlength=len(loads))
        a = np.repeat(np.arange(len(cell)), flows[cell])
        b = ranges(starts_of(flows)[cell], flows[cell])
        members = np.bincount(self.pool, self.count)
        same, cell = a == b, cell[a]
        # The chance that two members of a cell come from these two pools.
        chance = count[a] * (count[b] - same) / (loads * (loads - 1.0))[cell]
        meet = (
            chance
            * pairs[cell]
            / np.maximum(members[pool[a]] * (members[pool[b]] - same), 1)
        )
        couple = pool[a] * len(members) + pool[b]
        order = stable_order(couple)
        label = np.empty(len(order), np.int64)
        label[order] = np.cumsum(np.diff(couple[order], prepend=-1) > 0)
        met = chance * mated[cell] * np.bincount(label, meet)[label]
        return (
            float(met.sum()),
            float(mated.sum()),
            float((met / np.maximum(size - 1, 1)[cell]).sum()),
        )


def sample_ranks(world_size: int, most: int) -> list[int]:
    """All ranks, or `most` of them that stand for the rest."""
    count = min(world_size, most)
    return [i * world_size // count for i in range(count)]
