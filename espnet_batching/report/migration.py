"""Find the `batch_bins` that keeps a stock training's peak, and its number of steps."""

import math
from dataclasses import dataclass
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.report import stock
from espnet_batching.report.comparison import note_cost_of_mixing, under_cap
from espnet_batching.report.progress import Announce
from espnet_batching.report.scores import Score
from espnet_batching.report.switch import keep_validation, same_peak_bins, to_budget
from espnet_batching.report.training import Training

PROMISED = 0.01
"""How near to its aim a variant comes, unless a note says otherwise."""
_GOOD_ENOUGH = 0.001
_MOST_PLANS = 30


@dataclass(frozen=True)
class Variant:
    changes: dict[str, Any]
    score: Score


@dataclass(frozen=True)
class Migration:
    """Peaks are shares of the costliest batch of `before`."""

    training: Training
    before: Score
    same_peak: Variant
    same_steps: Variant


def migrate(training: Training, announce: Announce) -> Migration:
    if training.batch_type not in (*stock.BY_BINS, *stock.BY_SIZE):
        raise BatchingError(
            f"batch_type is {training.batch_type!r}, but migrate starts from numel, "
            "length, folded or sorted. `espnet-batching report` shows its figures."
        )
    announce(f"Making the batches of {training.batch_type}")
    before = training.score_stock({}, training.lengths, training.cost)
    peak, steps = before.figures.costliest, before.figures.steps

    def variant(batch_bins: int) -> Variant:
        announce(f"Planning with batch_bins {batch_bins:,}")
        changes = to_budget(training, batch_bins) | keep_validation(training)
        score = training.score_plan(training.plan(changes), {"batch_bins": batch_bins})
        return Variant(changes, under_cap(score, peak))

    bins = same_peak_bins(training, peak)
    same_peak = variant(bins)
    guess = bins * same_peak.score.figures.steps / steps
    same_steps = variant(_bins_for_steps(training, steps, guess, announce))
    if same_peak.score.figures.steps > (1 + PROMISED) * steps:
        note_cost_of_mixing(training, same_peak.changes, same_peak.score.figures.steps)
    if abs(same_steps.score.figures.steps - steps) > PROMISED * steps:
        note = (
            f"No batch_bins that was tried gives {steps:,} steps; this is the nearest."
        )
        if (accum_grad := training.request({}).accum_grad) > 1:
            note += (
                f" With accum_grad {accum_grad}, budget's steps are a multiple of it."
            )
        training.notes.append(note)
    return Migration(training, under_cap(before, peak), same_peak, same_steps)


def _bins_for_steps(
    training: Training, steps: int, guess: float, announce: Announce
) -> int:
    """Steps fall about as 1 / batch_bins, but not strictly: keep the best seen."""
    low, high = training.world_size - 1, math.inf
    misses: dict[int, int] = {}
    while len(misses) < _MOST_PLANS and high - low > 1:
        if not low < guess < high:
            guess = (low + high) / 2
        bins = max(int(guess), low + 1)
        announce(f"Looking for {steps:,} steps: trying batch_bins {bins:,}")
        taken = len(training.plan(to_budget(training, bins)))
        misses[bins] = abs(taken - steps)
        if misses[bins] <= _GOOD_ENOUGH * steps:
            break
        low, high = (bins, high) if taken > steps else (low, bins)
        # The rule of three is slow on a plateau, where its strides must grow.
        guess = bins * (taken / steps) ** max(len(misses) - 1, 1)
    return min(misses, key=lambda bins: (misses[bins], bins))
