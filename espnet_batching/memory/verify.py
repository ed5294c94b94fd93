"""Plans with the fitted cost, tries the plan's hardest batches, and tightens it."""

from dataclasses import dataclass

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.fit import Fit
from espnet_batching.memory.hardest import Plan
from espnet_batching.memory.sizes import format_memory
from espnet_batching.memory.survey import safe_sizes
from espnet_batching.memory.trials import Trials
from espnet_batching.planning.cost import Cost, Ints

_ROUNDS = 10
_MISFIT = 0.08
_MISFIT_CAP = 0.87  # Leaves room for probes that each cover many batches.
_SQUEEZE = 0.97


@dataclass(frozen=True)
class Verified:
    fit: Fit
    cap: float
    predicted: float  # The peak of the plan's costliest batch.
    described: bool  # Whether the terms fit the probes.


def verify(trials: Trials, corpus: Corpus) -> Verified:
    _try_in_part(trials, corpus)
    described = True
    for failures in range(_ROUNDS):
        fit = trials.fit()
        described = described and fit.error <= _MISFIT
        check_lengths(trials, corpus, fit)
        room = (trials.target - fit.fixed) * _SQUEEZE ** max(failures - 1, 0)
        cap = room if described else room * _MISFIT_CAP
        plan = Plan(corpus, fit.cost, cap)
        batches = plan.hardest() if described else plan.covering(room)
        passed = all(_passes(trials, corpus, rows) for rows in batches)
        if passed and not (described and trials.fit().error > _MISFIT):
            return Verified(fit, cap, fit.fixed + plan.costliest, described)
    raise _unsettled(trials)


def check_lengths(trials: Trials, corpus: Corpus, fit: Fit) -> None:
    """Refuse a limit that leaves no room for some utterance."""
    least = corpus.min_batch_size
    peaks = fit.fixed + least * fit.cost(corpus.lengths[:, corpus.rows])
    over = np.flatnonzero(peaks > trials.target)
    if corpus.oversize_allowed and len(over) < len(peaks):
        return
    over = over[~trials.proven(least, corpus.lengths[:, corpus.rows[over]], 0)]
    if len(over):
        worst = over[peaks[over].argmax()]
        what = corpus.name(int(corpus.rows[worst]))
        if least > 1:
            what += f" in a batch of {least} (min_batch_size)"
        count = f"{len(over):,} of {len(peaks):,} are too long"
        raise trials.too_small(
            f"a step on {what}", peaks[worst], f"{corpus.other_ways} ({count})"
        )


def verify_validation(trials: Trials, corpus: Corpus, cost: Cost, cap: float) -> float:
    """The cap, no higher than training's, at which validation fits too.

    An utterance too long to train on may well fit here, so it is tried, alone.
    """
    for _ in range(_ROUNDS):
        for rows in Plan(corpus, cost, cap, not corpus.oversize_allowed).hardest():
            peak = trials.rehearsal.evaluate(corpus.make_batch(rows))
            if peak > trials.passing:
                break
        else:
            return cap
        if len(rows) <= corpus.min_batch_size:
            what = f"validating on {corpus.name(int(rows[0]))}"
            raise trials.too_small(what, peak, corpus.other_ways)
        resident = trials.rehearsal.resident
        fitting = (trials.target - resident) / (peak - resident) or 0.7
        cap = min(cap, len(rows) * float(cost(corpus.longest(rows))) * fitting)
    raise _unsettled(trials)


def _try_in_part(trials: Trials, corpus: Corpus) -> None:
    """Whole steps on parts of the plan's batches: the survey's fit is too rough for
    a full one, which could end up over the limit."""
    fit = trials.fit()
    if fit.fixed >= trials.target:
        return
    if corpus.min_batch_size > 1:  # No plan can put an utterance on its own.
        check_lengths(trials, corpus, fit)
    for rows in Plan(corpus, fit.cost, trials.target - fit.fixed).varied():
        longest, last = corpus.longest(rows), 0
        while last < 0.3 * len(rows):
            # Buffers of a fixed size make the safe bound far too timid.
            safe = max(safe_sizes(trials, np.array(longest)[:, None])[0], 2.5 * last)
            size = max(int(min(safe, 0.7 * len(rows))), corpus.min_batch_size)
            if size <= last or trials.fit()(size, longest) > trials.target:
                break
            _passes(trials, corpus, corpus.resized(rows, size))
            last = size


def _passes(trials: Trials, corpus: Corpus, rows: Ints) -> bool:
    longest = np.array(corpus.longest(rows))[:, None]
    if trials.proven(len(rows), longest, corpus.category(rows))[0]:
        return True
    return trials.take(corpus, rows).peak <= trials.passing


def _unsettled(trials: Trials) -> BatchingError:
    return BatchingError(
        f"After {_ROUNDS} ever tighter plans, a batch still peaks above max_memory "
        f"({format_memory(trials.limit)}). Does the model keep more memory after each "
        "step, or share the device? Raise max_memory, or use batch_bins."
    )
