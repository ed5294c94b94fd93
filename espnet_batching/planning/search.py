"""Find the skeleton with the fewest steps whose batches are new enough."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.planning.arrays import Array, ranges
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.histogram import Histogram
from espnet_batching.planning.pools import Cuts, Pools, find_cuts
from espnet_batching.planning.rounding import lacking_utterances, raise_small_batches
from espnet_batching.planning.seating import Seating
from espnet_batching.planning.skeleton import Skeleton

DEFAULT_MAX_REPEAT = 0.1
_DEFAULT_EXTRA_STEPS = 0.1
_MAX_CUTS = 1500
_CUTS_PER_CATEGORY = 3
_EFFORT = 12_000
"""How many pools a search may seat, over all its trials, to improve a good plan."""


@dataclass(frozen=True)
class Trial:
    pools: Pools
    skeleton: Skeleton

    @cached_property
    def repeat(self) -> tuple[float, float]:
        return self.skeleton.repeat()

    def excess(self, target: float) -> float:
        """How far an unlucky epoch's repeat share lies above the target."""
        share, deviation = self.repeat
        return min(share + 2.5 * deviation, 1.0) - target

    def members(self, histogram: Histogram) -> Array:
        """The utterances, pool after pool."""
        pools = self.pools
        points = pools.points[ranges(pools.first_point, pools.point_counts)]
        return histogram.rows_of(points)


class Search:
    """Tries finer and coarser pools, each with more and less overlap."""

    def __init__(self, histogram: Histogram, budget: Budget, world_size: int) -> None:
        self._histogram = histogram
        self._budget = budget
        self._world_size = world_size
        self._max_cuts = _MAX_CUTS + _CUTS_PER_CATEGORY * int(histogram.category[-1])
        self._trials: list[Trial] = []
        self._effort = 0

    @cached_property
    def tightest(self) -> Trial:
        """The fewest batches we can find. On one stream, no plan has fewer."""
        scales = [0.0] if len(self._histogram.axes) == 1 else [1.0, 0.5]
        trees = [self._cuts if scale == 1 else self._tree(scale) for scale in scales]
        trials = [self._try(self._seating(tree, self._max_cuts), 0) for tree in trees]
        valid = [trial for trial in trials if trial is not None]
        if not valid:
            raise BatchingError(
                f"No plan was found that gives every batch {self._budget.min_size} "
                "utterances on each rank within the budget, max_batch_size and the "
                "categories. Lower min_batch_size or raise the budget."
            )
        return min(valid, key=lambda trial: trial.skeleton.batches.sum())

    def fresh(self, max_repeat: float | None) -> Trial:
        """The best plan for training. Without `max_repeat`, steps are limited instead."""
        target = DEFAULT_MAX_REPEAT if max_repeat is None else max_repeat
        if target >= 1:
            return self.tightest
        thrifty = max_repeat is None
        cuts = self._cuts
        wanted = target * self._histogram.counts.sum()
        counts = np.searchsorted(
            cuts.mates[1:], wanted * np.array([3.5, 1.8, 0.9, 0.45, 0])
        )
        for count in dict.fromkeys(np.minimum(counts, self._max_cuts).tolist()):
            if self._tune(self._seating(cuts, count), target, thrifty):
                break
        if not any(self._is_good(trial, target, thrifty) for trial in self._trials):
            self._trials.append(self.tightest)
            if thrifty:
                self._fill_gap(counts[0])
        best = min(
            (trial for trial in self._trials if self._is_affordable(trial, thrifty)),
            key=lambda t: (max(t.excess(target), 0), t.skeleton.steps, t.repeat[0]),
        )
        if not thrifty and best.repeat[0] > target:
            raise unreachable(target, best.repeat[0])
        return best

    def _tune(self, seating: Seating, target: float, thrifty: bool) -> bool:
        """Bisect the overlap. Return whether coarser pools are not worth a try."""
        plain = self._try(seating, 0)
        if plain is None or not self._is_affordable(plain, thrifty):
            return True
        if plain.excess(target) <= 0:
            return True
        # The spread is in batches per utterance: a pool's width sets its scale.
        pools = seating.pools
        waste = np.abs(np.diff(1 / self._budget.sizes(pools.longest)))
        low, high = np.array([0.25, 256]) * max(
            float(waste.mean()) if len(waste) else 0, 0
        )
        for _ in range(7 if high else 0):
            if self._effort > _EFFORT and self._trials:
                break
            spread = np.sqrt(low * high)
            trial = self._try(seating, spread)
            if (
                trial is None
                or trial.excess(target) <= 0
                or not self._is_affordable(trial, thrifty)
            ):
                high = spread
            else:
                low = spread
        return self._effort > _EFFORT and any(
            self._is_good(trial, target, thrifty) for trial in self._trials
        )

    def _fill_gap(self, coarsest_dear: int) -> None:
        """Where the target costs too many steps, find the coarsest affordable pools."""
        low, high = coarsest_dear, min(len(self._cuts.places), self._max_cuts)
        while low < high and self._effort < 2 * _EFFORT:
            middle = (low + high) // 2
            trial = self._try(self._seating(self._cuts, middle), 0)
            if trial is not None and self._is_affordable(trial, True):
                high = middle
            else:
                low = middle + 1
        self._tune(self._seating(self._cuts, high), DEFAULT_MAX_REPEAT, True)

    def _is_good(self, trial: Trial, target: float, thrifty: bool) -> bool:
        return trial.excess(target) <= 0 and self._is_affordable(trial, thrifty)

    def _is_affordable(self, trial: Trial, thrifty: bool) -> bool:
        skeleton, least = trial.skeleton, self._budget.min_size
        lacking = lacking_utterances(skeleton, least)
        if lacking and lacking > lacking_utterances(self.tightest.skeleton, least):
            return False
        fewest = skeleton.steps / (1 + _DEFAULT_EXTRA_STEPS)
        return (
            not thrifty
            or fewest <= self._floor
            or fewest <= self.tightest.skeleton.steps
        )

    @cached_property
    def _floor(self) -> float:
        """Steps that no plan on this histogram can beat; it spares fitting `tightest`."""
        sizes = self._budget.sizes(self._histogram.longest)
        return float((self._histogram.counts / sizes).sum() / self._world_size)

    @cached_property
    def _cuts(self) -> Cuts:
        return self._tree(1)

    def _tree(self, least_batches: float) -> Cuts:
        return find_cuts(self._histogram, self._budget, least_batches, self._world_size if least_batches == 1 else 1)

    def _seating(self, cuts: Cuts, count: int) -> Seating:
        return Seating(cuts.pools(count), self._budget, self._world_size)

    def _try(self, seating: Seating, spread: float) -> Trial | None:
        self._effort += len(seating.pools.counts)
        skeleton = raise_small_batches(
            seating.skeleton(spread), seating.pools, self._budget
        )
        if skeleton is None:
            return None
        self._trials.append(Trial(seating.pools, skeleton))
        return self._trials[-1]


def unreachable(max_repeat: float, lowest: float) -> BatchingError:
    return BatchingError(
        f"batch_conf.max_repeat is {max_repeat:g}, but with so few batches the lowest "
        f"repeat share within reach is {np.ceil(lowest * 1000) / 1000:g}. Set it to that, "
        "leave it unset, or make the batches smaller."
    )
