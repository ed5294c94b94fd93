"""Small probes over the whole range of lengths, from the smallest batch upward.

A probe is taken when it fits even if memory grows with the square of each length
and of the batch size, reckoned from a probe that has been taken already, or when it
is close to such a probe and the fit so far leaves it room to spare.
"""

import math

import numpy as np

from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.sizes import format_memory
from espnet_batching.memory.trials import Trials
from espnet_batching.planning.cost import Floats, Ints

_SHARE = 0.25  # Of the room for activations, for one probe.
# The very shortest utterances can be too short for a model when they are alone.
_SHORTEST = 0.05
_MIDDLES = (0.25, 0.45, 0.7)  # Of the way from there to the longest.
_STONES = 1000
_NEAR = 1.4**2


def survey(trials: Trials, corpus: Corpus) -> None:
    rows = corpus.rows
    if corpus.categories is not None:
        rows = rows[corpus.categories[rows] == 0]
    # Batch normalisation fails on a batch of one step.
    several = (corpus.lengths[:, rows] > 1).all(axis=0)
    rows = rows[several] if 2 * several.sum() > len(rows) else rows
    rows, anchors = _anchors(corpus.lengths, rows)
    if not trials.probes:
        _start(trials, corpus, np.repeat(anchors[0], corpus.min_batch_size))
    stones = rows[:: max(len(rows) // _STONES, 1)]
    most = min(corpus.max_batch_size or len(corpus.rows), len(corpus.rows) // 4)
    for row in anchors:
        if _approach(trials, corpus, row, stones):
            _widen(trials, corpus, row, most)


def _anchors(lengths: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The rows fit to probe, shortest first, and those that tell the terms apart."""
    scaled = lengths[:, rows].astype(np.float32)
    scaled /= np.maximum(scaled.mean(axis=1, keepdims=True), 1)
    total = scaled.sum(axis=0)
    order = np.argsort(total, kind="stable")
    scaled, total = scaled[:, order], total[order]
    first = int(_SHORTEST * len(rows))
    middles = np.interp(_MIDDLES, (0, 1), total[[first, -1]])
    places = {first, *np.searchsorted(total, middles).clip(max=len(rows) - 1)}
    for stream in scaled:
        places.add(len(rows) - 1 - int(stream[::-1].argmax()))
        if len(scaled) > 1:
            places.add(int((stream * len(scaled) - total).argmax()))
    rows = rows[order]
    chosen = rows[sorted(place for place in places if place >= first)]
    # Anchors within a tenth of one another in every stream would tell the same.
    logs = np.log1p(lengths[:, chosen])
    alike = (np.abs(logs[:, :, None] - logs[:, None]) < 0.1).all(axis=0)
    return rows[first:], chosen[~np.triu(alike, 1).any(axis=1)]


def _start(trials: Trials, corpus: Corpus, rows: Ints) -> None:
    rehearsal = trials.rehearsal
    peak = rehearsal.warm_up(corpus.make_batch(rows))
    if peak > trials.target:
        parts = ", ".join(
            f"{name} {format_memory(size)}"
            for name, size in rehearsal.parts.items()
            if size
        )
        what = f"an update of the model ({parts})" if parts else "the smallest batch"
        raise trials.too_small(
            f"{what} alone",
            peak,
            "train a smaller model. Batches need room on top of that",
        )
    if math.isinf(trials.take(corpus, rows, whole_step=False).peak):
        raise trials.too_small("the smallest batch", math.inf, "train a smaller model")


def _approach(trials: Trials, corpus: Corpus, row: int, stones: Ints) -> bool:
    """Probe ever longer utterances until `row` looks safe. False if it never does."""
    least, goal = corpus.min_batch_size, corpus.lengths[:, [row]]
    candidates = corpus.lengths[:, stones]
    while not _within_reach(trials, least, goal)[0]:
        taken = np.array([probe.lengths for probe in trials.probes]).T
        left = _growth(candidates, goal)
        left[~_within_reach(trials, least, candidates)] = np.inf
        if left.min() > 0.8 * _growth(taken, goal).min():
            return False
        trials.take(corpus, np.repeat(stones[left.argmin()], least), whole_step=False)
    return True


def _within_reach(trials: Trials, size: int, lengths: Ints) -> np.ndarray:
    """Safe, or so near a probe that even the rough fit so far can be trusted."""
    taken = [np.array(probe.lengths)[:, None] for probe in trials.probes]
    near = np.min([_growth(probed, lengths) for probed in taken], axis=0) <= _NEAR
    fit = trials.fit()
    spare = trials.target - fit.fixed - size * fit.cost(lengths)
    trusted = near & (spare >= _SHARE * _room(trials))
    return trusted | (safe_sizes(trials, lengths) >= size)


def _widen(trials: Trials, corpus: Corpus, row: int, most: int) -> None:
    """Probe copies of one utterance, in batches that grow to a telling size."""
    goal, last = corpus.lengths[:, [row]], 0
    while True:
        sizes, grown = _grown(trials, goal)
        wanted = _SHARE * _room(trials) / (grown[:, 0] / sizes).min()
        size = int(min(wanted, safe_sizes(trials, goal)[0], most))
        size = max(size, corpus.min_batch_size)
        if size < 2.5 * last:
            return
        trials.take(corpus, np.repeat(row, size), whole_step=False)
        last = size


def _room(trials: Trials) -> float:
    return trials.target - trials.rehearsal.resident - trials.rehearsal.gradients


def _growth(shorter: Ints, longer: Ints) -> Floats:
    return np.maximum(((longer + 1.0) / (shorter + 1.0)).max(axis=0), 1) ** 2


def _grown(trials: Trials, lengths: Ints) -> tuple[Floats, Floats]:
    """Each probe's size, and the most its activations could take at `lengths`."""
    probes, rehearsal = [p for p in trials.probes if not p.category], trials.rehearsal
    grown = [
        max(p.peak - rehearsal.resident - rehearsal.gradients * (not p.whole_step), 1)
        * _growth(np.array(p.lengths)[:, None], lengths)
        for p in probes
    ]
    return np.array([p.size for p in probes], float), np.array(grown)


def safe_sizes(trials: Trials, lengths: Ints) -> Floats:
    """For each column of `lengths`, the widest batch that is safe to probe."""
    sizes, grown = _grown(trials, lengths)
    spare = np.maximum(_room(trials), 0) / grown
    return np.where(spare >= 1, sizes[:, None] * np.sqrt(spare), 0).max(axis=0)
