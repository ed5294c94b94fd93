"""Candidate skeletons for one histogram, and the tightest of them."""

from dataclasses import dataclass
from functools import cached_property

from espnet_batching.errors import BatchingError
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cuts import Cuts, find_cuts
from espnet_batching.planning.histogram import Histogram
from espnet_batching.planning.pools import Pools
from espnet_batching.planning.rounding import raise_small_batches
from espnet_batching.planning.seating import Seating
from espnet_batching.planning.skeleton import Repeat, Skeleton

_MAX_CUTS = 1500
_CUTS_PER_CATEGORY = 3


@dataclass(frozen=True)
class Trial:
    pools: Pools
    skeleton: Skeleton

    @cached_property
    def repeat(self) -> Repeat:
        return self.skeleton.repeat()


class Trials:
    """Makes trials and keeps them in `made`. `effort` counts the pools it seated."""

    def __init__(self, histogram: Histogram, budget: Budget, world_size: int) -> None:
        self.histogram = histogram
        self.budget = budget
        self.world_size = world_size
        self.max_cuts = _MAX_CUTS + _CUTS_PER_CATEGORY * int(histogram.category[-1])
        self.made: list[Trial] = []
        self.effort = 0

    @cached_property
    def cuts(self) -> Cuts:
        return find_cuts(self.histogram, self.budget, world_size=self.world_size)

    def seating(self, count: int, cuts: Cuts | None = None) -> Seating:
        """The pools that the best `count` cuts make."""
        pools = (cuts or self.cuts).pools(min(count, self.max_cuts))
        return Seating(pools, self.histogram.axes, self.world_size)

    def make(self, seating: Seating, spread: float = 0) -> Trial | None:
        """A trial, unless it has batches under the least size."""
        pools = seating.pools
        self.effort += len(pools.counts)
        skeleton = raise_small_batches(seating.skeleton(spread), pools, self.budget)
        if skeleton is None:
            return None
        self.made.append(Trial(pools, skeleton))
        return self.made[-1]

    @cached_property
    def tightest(self) -> Trial:
        """The fewest batches we can find.

        On one stream with a pool for each batch size, no plan has fewer.
        """
        finer = 0 if len(self.histogram.axes) == 1 else 0.5
        trees = [find_cuts(self.histogram, self.budget, finer)]
        if finer or self.budget.min_size > 1:
            trees.append(self.cuts)
        trials = [self.make(self.seating(self.max_cuts, tree)) for tree in trees]
        valid = [trial for trial in trials if trial is not None]
        if not valid:
            raise BatchingError(
                f"No plan was found that gives every batch {self.budget.min_size} "
                "utterances on each rank within the budget, max_batch_size and the "
                "categories. Lower min_batch_size or raise the budget."
            )
        return min(valid, key=lambda trial: trial.skeleton.batches.sum())

    @cached_property
    def tightest_steps(self) -> int:
        """The steps of the tightest plan that one rank could make of its own share.

        Cells smaller than a step take fewer, but a rank can never mix them.
        """
        if self.world_size > 1:
            cuts = find_cuts(self.histogram, self.budget, self.world_size)
            if trial := self.make(self.seating(self.max_cuts, cuts)):
                return trial.skeleton.steps
        return self.tightest.skeleton.steps

    @cached_property
    def least_steps(self) -> float:
        """A lower bound on `tightest_steps` that costs nothing to find."""
        sizes = self.budget.sizes(self.histogram.longest)
        return float((self.histogram.counts / sizes).sum() / self.world_size)
