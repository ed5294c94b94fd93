"""Plans with the fitted cost, tries the plan's hardest batches, and tightens it."""

from dataclasses import dataclass

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.fit import Fit, Probe
from espnet_batching.memory.hardest import Plan
from espnet_batching.memory.sizes import format_memory
from espnet_batching.memory.survey import safe_sizes
from espnet_batching.memory.trials import Trials
from espnet_batching.planning.cost import Cost, Ints

_ROUNDS = 10
_PARTIAL_ROUNDS = 3
_LOPSIDED = 1.5
_MISFIT = 0.08
_MISFIT_CAP = 0.87  # Leaves room for probes that each cover many batches.
_SQUEEZE = 0.97
_FAR = 2  # Times the longest length that has been probed.


@dataclass(frozen=True)
class Verified:
    fit: Fit
    cap: float
    predicted: float  # The peak of the plan's costliest batch.
    described: bool  # Whether the terms fit the probes.


def verify(trials: Trials, corpus: Corpus) -> Verified:
    _try_in_part(trials, corpus)
    if not corpus.oversize_allowed:
        _try_outlier(trials, corpus)
    described = True
    for failures in range(_ROUNDS):
        fit = trials.fit()
        described = described and fit.error <= _MISFIT
        check_lengths(trials, corpus, fit)
        room = max(trials.target - fit.fixed, 2) * _SQUEEZE ** max(failures - 1, 0)
        cap = room if described else room * _MISFIT_CAP
        plan = Plan(corpus, fit.cost, cap)
        batches = plan.hardest() if described else plan.covering(room)
        before = len(trials.probes)
        passed = all(_passes(trials, corpus, rows, len(rows)) for rows in batches)
        if passed and not (described and trials.fit().error > _MISFIT):
            # A batch that passed as it was not full shows what a full one would take.
            excess = _excess(fit, trials.probes[before:]) if described else 1
            predicted = fit.fixed + min(plan.costliest * excess, cap)
            return Verified(
                fit, cap / excess, max(predicted, _alone(trials, corpus)), described
            )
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
        if corpus.longest(corpus.rows[[worst]]) not in (
            p.lengths for p in trials.probes
        ):
            what += ", judged from shorter ones,"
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
    for attempt in range(_PARTIAL_ROUNDS):
        fit, before = trials.fit(), len(trials.probes)
        if fit.fixed >= trials.target:
            return
        if corpus.min_batch_size > 1:  # No plan can put an utterance on its own.
            check_lengths(trials, corpus, fit)
        plan = Plan(corpus, fit.cost, trials.target - fit.fixed)
        for place, rows in enumerate(plan.varied()):
            if attempt == 0 or _more_lopsided(trials, corpus.longest(rows)):
                # The widest batch is the furthest from all of the survey's probes.
                _grow(trials, corpus, rows, share=0.3 if place else 0.5)
        if len(trials.probes) == before:
            return


def _more_lopsided(trials: Trials, longest: tuple[int, ...]) -> bool:
    """Whether one stream outweighs another far more than in any whole step so far."""
    logs = np.log1p([longest, *(p.lengths for p in trials.probes if p.whole_step)])
    ratios = logs[:, :, None] - logs[:, None, :]
    known = ratios[1:].max(axis=0, initial=-np.inf)
    return bool((ratios[0] > known + np.log(_LOPSIDED)).any())


def _grow(trials: Trials, corpus: Corpus, rows: Ints, share: float) -> None:
    longest, last = corpus.longest(rows), 0
    while last < share * len(rows):
        # Buffers of a fixed size make the safe bound far too timid.
        safe = max(safe_sizes(trials, np.array(longest)[:, None])[0], 2.5 * last)
        size = max(int(min(safe, 0.7 * len(rows))), corpus.min_batch_size, 2)
        if not last < size < len(rows) or trials.fit()(size, longest) > trials.target:
            return
        _passes(trials, corpus, rows, size)
        last = size


def _try_outlier(trials: Trials, corpus: Corpus) -> None:
    """Refuse no utterance on a guess: far beyond all probes, the fit is only that."""
    least, lengths = corpus.min_batch_size, corpus.lengths[:, corpus.rows]
    fit = trials.fit()
    worst = int(fit.cost(lengths).argmax())
    nearest = max(trials.probes, key=lambda probe: float(fit.cost(probe.lengths)))
    ratios = (lengths[:, worst] + 1) / np.add(nearest.lengths, 1)
    each = (nearest.peak - fit.fixed) / nearest.size
    if_linear = fit.fixed + least * each * ratios.min()
    if ratios.max() > _FAR and if_linear <= trials.target:
        _passes(trials, corpus, corpus.rows[[worst]], least)


def _alone(trials: Trials, corpus: Corpus) -> float:
    """The highest peak of an utterance that fits, whatever the cost says of it."""
    peaks = (p.peak for p in trials.probes if p.size == corpus.min_batch_size)
    return max((peak for peak in peaks if peak <= trials.passing), default=0)


def _excess(fit: Fit, probes: list[Probe]) -> float:
    """The largest factor by which a probe's activations were above the fit."""
    priced = [(p.peak - fit.fixed, p.size * float(fit.cost(p.lengths))) for p in probes]
    floor = max((cost for _, cost in priced), default=0) / 2
    return max([1, *(seen / cost for seen, cost in priced if cost >= floor)])


def _passes(trials: Trials, corpus: Corpus, rows: Ints, size: int) -> bool:
    rows = corpus.filled(rows, size, trials.fit().cost)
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
