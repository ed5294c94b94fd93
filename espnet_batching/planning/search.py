"""Find the skeleton with the fewest steps whose batches are new enough."""

import math

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.planning.rounding import lacking_by_category
from espnet_batching.planning.seating import Seating
from espnet_batching.planning.trials import Trial, Trials

DEFAULT_MAX_REPEAT = 0.1
_DEFAULT_EXTRA_STEPS = 0.1
# Cells to try, by how many times the target they would repeat with no overlap.
_LADDER = np.append(7.2 / 2 ** np.arange(12), 0)
_TUNINGS = 7
# How many pools a search may seat, over all its trials, to improve on a good plan.
_EFFORT = 20_000
# With more pools than this a trial is slow, but its repeat share follows the spread
# closely. The search then aims just under the target, and stops when it is near.
_MANY_POOLS = 1500
_AIM, _NEAR = 0.95, 0.85


class Search:
    """Tries ever coarser cells, each with more and less overlap.

    Without a `max_repeat` from the user, the default yields to a limit on steps.
    """

    def __init__(self, trials: Trials, max_repeat: float | None) -> None:
        self._trials = trials
        self._thrifty = max_repeat is None
        self._target = DEFAULT_MAX_REPEAT if max_repeat is None else max_repeat

    def best(self) -> Trial:
        trials, target = self._trials, self._target
        if target >= 1:
            return trials.tightest
        wanted = target * trials.histogram.counts.sum() * _LADDER
        ladder = np.searchsorted(trials.cuts.mates[1:], wanted).clip(0, trials.max_cuts)
        for count in dict.fromkeys(ladder.tolist()):
            if not self._tune(trials.seating(count)) or self._is_settled():
                break
        has_stand_in = self._is_vast and self._is_affordable(trials.made[0])
        if not (has_stand_in or self._succeeded()):
            trials.made.append(trials.tightest)
            if self._thrifty:
                self._tune(trials.seating(self._fewest_affordable_cuts(count)))
        best = min(filter(self._is_affordable, list(trials.made)), key=self._badness)
        if not self._thrifty and best.repeat.share > target:
            raise unreachable(target, best.repeat.share)
        return best

    def _tune(self, seating: Seating) -> bool:
        """Find the least overlap. Return whether separate cells repeat too much."""
        trials = self._trials
        trial = trials.make(seating)
        if trial is None or self._is_too_far(trial):
            return False
        # A spread is in batches per utterance, so a cell's width sets its scale.
        widths = np.abs(np.diff(1 / seating.pools.cells.sizes))
        if not widths.any():
            return True
        width = float(widths.mean())
        low, high = width / 4, width * 256
        # The first pair is a rule of thumb: two widths take 30% off the repeat share.
        seen = [(2 * width, 0.7 * trial.repeat.unlucky), (0.0, trial.repeat.unlucky)]
        for _ in range(_TUNINGS):
            if trials.effort > _EFFORT:
                break
            spread = _extrapolate(seen, _AIM * self._target)
            if not (len(seating.pools.counts) > _MANY_POOLS and low < spread < high):
                spread = math.sqrt(low * high)
            trial = trials.make(seating, spread)
            low, high = (low, spread) if self._is_too_far(trial) else (spread, high)
            if trial is not None:
                seen.append((spread, trial.repeat.unlucky))
            if self._is_settled():
                break
        return True

    def _is_settled(self) -> bool:
        """Whether no further trial would pay for its time."""
        trials = self._trials
        if trials.effort > _EFFORT:
            return self._succeeded()
        return any(
            len(trial.pools.counts) > _MANY_POOLS
            and _NEAR * self._target <= trial.repeat.unlucky <= self._target
            and self._is_affordable(trial)
            for trial in trials.made[-1:]
        )

    @property
    def _is_vast(self) -> bool:
        """Whether the first trial took all the effort, as thousands of categories do.

        It has the finest cells of the ladder, and then stands in for the tightest.
        """
        first = self._trials.made[:1]
        return self._thrifty and any(len(t.pools.counts) > _EFFORT for t in first)

    def _fewest_affordable_cuts(self, low: int) -> int:
        trials = self._trials
        high = min(len(trials.cuts.places), trials.max_cuts)
        while low < high and trials.effort < 2 * _EFFORT:
            middle = (low + high) // 2
            trial = trials.make(trials.seating(middle))
            if trial is not None and self._is_affordable(trial):
                high = middle
            else:
                low = middle + 1
        return high

    def _badness(self, trial: Trial) -> tuple[bool, float, int, float]:
        share, unlucky = trial.repeat.share, max(trial.repeat.unlucky, self._target)
        return share > self._target, unlucky, trial.skeleton.steps, share

    def _succeeded(self) -> bool:
        fresh = [t for t in self._trials.made if t.repeat.unlucky <= self._target]
        return any(map(self._is_affordable, fresh))

    def _is_too_far(self, trial: Trial | None) -> bool:
        """Whether more mixing than this trial's is needless or out of reach."""
        if trial is None or not self._is_affordable(trial):
            return True
        return trial.repeat.unlucky <= self._target

    def _is_affordable(self, trial: Trial) -> bool:
        """Mixing may cost steps, but never an utterance that comes twice."""
        trials = self._trials

        def lacking(trial: Trial) -> int:
            return lacking_by_category(trial.skeleton, trials.budget.min_size).sum()

        if lacking(trial) and lacking(trial) > lacking(trials.tightest):
            return False
        steps = trial.skeleton.steps / (1 + _DEFAULT_EXTRA_STEPS)
        if not self._thrifty or steps <= trials.least_steps:
            return True
        if self._is_vast:
            return steps <= trials.made[0].skeleton.steps
        return steps <= trials.tightest_steps


def _extrapolate(seen: list[tuple[float, float]], share: float) -> float:
    """The spread for this repeat share, from the last two (spread, share) pairs.

    The share falls about as the spread's square root grows. Powers would fit better,
    but do not round alike on every CPU, and all ranks must arrive at one plan.
    """
    if not (share and seen[-1][1] and seen[-2][1]):
        return math.nan
    (x0, y0), (x1, y1) = ((x, 1 / (y * y)) for x, y in seen[-2:])
    return x1 + (1 / (share * share) - y1) * (x1 - x0) / ((y1 - y0) or math.nan)


def unreachable(max_repeat: float, lowest: float) -> BatchingError:
    return BatchingError(
        f"batch_conf.max_repeat is {max_repeat:g}, but with so few batches the lowest "
        f"repeat share within reach is {math.ceil(lowest * 1000) / 1000:g}. Set it to "
        "that, leave it unset, or make the batches smaller."
    )
