"""Fill a skeleton with utterances: one epoch for each seed and rank."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.planning.arrays import (
    Array,
    permutation,
    random_bits,
    run_maxima,
    shuffle_runs,
    stable_order,
    starts_of,
    sum_by,
    take_ranges,
)
from espnet_batching.planning.rounding import (
    add_repeats,
    lacking_by_category,
    split_batches,
)
from espnet_batching.planning.skeleton import Skeleton


@dataclass(frozen=True)
class Epoch:
    """Batch `b` holds `rows[offsets[b]:offsets[b + 1]]`."""

    rows: Array
    offsets: Array

    @classmethod
    def from_sizes(cls, rows: Array, sizes: Array | Sequence[int]) -> "Epoch":
        return cls(rows, np.append(0, np.cumsum(sizes, dtype=np.int64)))

    @classmethod
    def joined(cls, epochs: Sequence["Epoch"]) -> "Epoch":
        rows = np.concatenate([epoch.rows for epoch in epochs])
        return cls.from_sizes(rows, np.concatenate([epoch.sizes for epoch in epochs]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def longest(self, lengths: Array) -> Array:
        """The longest length in each stream and batch."""
        return run_maxima(lengths, self.rows, self.offsets[:-1])

    def take(self, batches: Array) -> "Epoch":
        """The given batches, in that order."""
        starts = self.offsets[batches]
        sizes = self.offsets[batches + 1] - starts
        return Epoch.from_sizes(take_ranges(self.rows, starts, sizes), sizes)


class Plan:
    """A skeleton with its utterances. `members` lists the rows pool after pool.

    Steps are made equal on all ranks and, if possible, a multiple of `multiple`.
    `repeated` holds the rows that come twice to that end.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        members: Array,
        lengths: Array,
        *,
        shuffle: bool,
        min_size: int = 1,
        multiple: int = 1,
        rigid: Array | None = None,
    ) -> None:
        skeleton = split_batches(skeleton, min_size, multiple, rigid)
        lacking = lacking_by_category(skeleton, min_size)
        self.repeated = members[:0]
        if lacking.any():
            if min_size > 1:
                raise BatchingError(
                    "There are too few utterances to give each of"
                    f" {skeleton.world_size} ranks {min_size} in every step. Lower"
                    " min_batch_size or use fewer ranks."
                )
            skeleton, self.repeated = add_repeats(skeleton, members, lacking)
            members = np.append(members, self.repeated)
        self.skeleton = skeleton
        self.members = members
        self.pool_sizes = sum_by(skeleton.pool, skeleton.count)
        self._lengths = lengths
        self._shuffle = shuffle
        self._multiple = multiple

    def __len__(self) -> int:
        return self.skeleton.steps

    def rank_rows(self, rank: int) -> Array:
        """The rows that `rank` sees in every epoch, pool after pool."""
        first = self._first_members(rank)
        return take_ranges(self.members, first, self._first_members(rank + 1) - first)

    def epoch(self, seed: int, rank: int = 0) -> Epoch:
        """One rank's batches. The hardest come first, then the rest at random."""
        seed = seed if self._shuffle else 0
        filled = {
            r: self._fill(seed, r) for r in {rank, *(r for _, r in self._longest)}
        }
        hardest = [self._widest_step]
        for row, owner in reversed(self._longest):
            places = np.flatnonzero(filled[owner].rows == row)[:1]
            steps = np.searchsorted(filled[owner].offsets, places, "right") - 1
            hardest += steps.tolist()
        opening = self._opening(list(dict.fromkeys(hardest)))
        steps = np.arange(len(self))
        if self._shuffle:
            steps = permutation(len(self), random_bits(seed))
        return filled[rank].take(np.append(opening, steps[~np.isin(steps, opening)]))

    def _opening(self, hardest: list[int]) -> list[int]:
        """Put the last hard step after the first update, when the optimiser is set up.

        Its neighbours in the skeleton, which are nearly as hard, fill the gap.
        """
        last, reach = hardest[-1], self._multiple
        near = range(max(last - reach, 0), min(last + reach + 1, len(self)))
        others = sorted(set(near) - set(hardest), key=lambda s: (abs(s - last), s))
        return [*hardest[:-1], *others[: max(reach + 1 - len(hardest), 0)], last]

    def _fill(self, seed: int, rank: int) -> Epoch:
        """One rank's batches in the skeleton's order."""
        share = self.skeleton.share(rank)
        rows = self.rank_rows(rank)
        random = random_bits(seed, rank, 1)
        if self._shuffle:
            shuffle_runs(rows, sum_by(share.pool, share.count), random)
        by_pool = stable_order(share.pool)
        starts = np.empty_like(share.count)
        starts[by_pool] = starts_of(share.count[by_pool])
        rows = take_ranges(rows, starts, share.count)
        if self._shuffle:
            shuffle_runs(rows, share.loads, random)
        sizes = share.sizes()
        return Epoch.from_sizes(rows[: sizes.sum()], sizes)

    def _first_members(self, rank: int) -> Array:
        """Where each pool's members for `rank` begin."""
        below = sum_by(self.skeleton.pool, self.skeleton.below(rank))
        first: Array = starts_of(self.pool_sizes) + below
        return first

    @cached_property
    def _longest(self) -> list[tuple[int, int]]:
        """The longest row of each stream, and the rank that has it."""
        planned: Array | bool = True  # Several times faster than an array of it.
        if len(self.members) - len(self.repeated) < self._lengths.shape[1]:
            planned = np.full(self._lengths.shape[1], False)
            planned[self.members] = True
        tops = (s == s.max(where=planned, initial=0) for s in self._lengths)
        places = dict.fromkeys(int(top[self.members].argmax()) for top in tops)
        return [(int(self.members[place]), self._owner(place)) for place in places]

    def _owner(self, place: int) -> int:
        pool = np.searchsorted(np.cumsum(self.pool_sizes), place, "right")
        later = range(1, self.skeleton.world_size)
        return bisect_right(
            later, place, key=lambda rank: self._first_members(rank)[pool]
        )

    @cached_property
    def _widest_step(self) -> int:
        return int(self.skeleton.sizes().argmax()) // self.skeleton.world_size
