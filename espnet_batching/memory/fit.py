"""Fits the cost's terms to measured peaks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from espnet_batching.planning.cost import Cost, Floats

# A probe with less of the room than this says little about a full batch.
_TELLING_SHARE = 0.3


@dataclass(frozen=True)
class Probe:
    """One measured batch."""

    size: int
    lengths: tuple[int, ...]  # The longest of each stream.
    peak: float  # Infinite if the device ran out of memory.
    whole_step: bool = True  # Else taken with the gradients in place throughout.
    category: int = 0  # Only category 0 shapes the fit; the others bound it.


@dataclass(frozen=True)
class Fit:
    """A step peaks at no more than `fixed + size * cost(longest lengths)`."""

    fixed: float
    cost: Cost
    error: float  # The terms' widest miss, as a share of the probe's activations.

    def __call__(self, size: int, lengths: Sequence[int]) -> float:
        return self.fixed + size * float(self.cost(lengths))


def fit_probes(probes: Sequence[Probe], resident: float, limit: float) -> Fit:
    """Least squares with no negative weight, raised to cover every large probe."""
    streams = len(probes[0].lengths)
    pairs = list(combinations(range(streams), 2))
    # Until a whole step has been seen, the early gradients count as fixed.
    stepped = any(p.whole_step and _shapes_the_fit(p) for p in probes)
    size = np.array([p.size for p in probes], float)
    lengths = np.array([p.lengths for p in probes], float).T
    terms = [
        size**0,
        *lengths,
        *lengths**2,
        *(lengths[i] * lengths[j] for i, j in pairs),
    ]
    early = [stepped and not p.whole_step for p in probes]
    design = np.column_stack([size**0, early, *(size * term for term in terms)])
    peaks = np.array([p.peak for p in probes]) - resident
    used = np.array([_shapes_the_fit(p) for p in probes])
    # A small batch may peak at another moment of the step than a full one does.
    room = max(limit - resident - peaks.min(), 1)
    trust = np.clip((peaks - peaks.min()) / room / _TELLING_SHARE, 0.05, 1)[used]
    weights = nonnegative_least_squares(
        design[used] * trust[:, None], peaks[used] * trust
    )
    weights[weights * design.max(axis=0) < 1] = 0  # Rounding errors.
    constant = design[:, :2] @ weights[:2]
    scale = np.maximum(peaks - constant, _TELLING_SHARE * room)[used]
    error = (np.abs(design @ weights - peaks)[used] * trust / scale).max()

    # A byte an utterance keeps the cost above zero, whatever was measured.
    weights[2] = max(weights[2], 1)
    fitted = design[:, 2:] @ weights[2:]
    # All that is known of a batch that did not fit is that it must shrink.
    grown = np.where(np.isinf(peaks), 1.2 * (limit - resident), peaks) - constant
    telling = grown >= _TELLING_SHARE * min(grown.max(), limit - resident)
    per_item, *rest = weights[2:] * (grown / fitted)[telling].max(initial=1)
    linear, quadratic, product = np.split(rest, [streams, 2 * streams])
    cost = Cost(
        tuple(linear.tolist()),
        tuple(quadratic.tolist()),
        tuple((i, j, w) for (i, j), w in zip(pairs, product.tolist(), strict=True)),
        float(per_item),
    )
    return Fit(float(resident + weights[0]), cost, float(error))


def _shapes_the_fit(probe: Probe) -> bool:
    return probe.category == 0 and math.isfinite(probe.peak)


def nonnegative_least_squares(design: Floats, target: Floats) -> Floats:
    """Lawson and Hanson's active-set method. SciPy has it, but is not ours to need."""
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    design = design / norms
    weights = np.zeros(design.shape[1])
    free = np.zeros(len(weights), bool)
    tolerance = 1e-10 * np.linalg.norm(target)
    for _ in range(5 * len(weights)):
        pull = np.where(free, 0, design.T @ (target - design @ weights))
        if pull.max() <= tolerance:
            break
        free[pull.argmax()] = True
        while True:
            best = np.zeros_like(weights)
            best[free] = np.linalg.lstsq(design[:, free], target, rcond=None)[0]
            negative = np.flatnonzero(best < 0)
            if not len(negative):
                break
            # Walk towards `best` until the first weight reaches zero, and pin it.
            shares = weights[negative] / (weights - best)[negative]
            weights = np.maximum(weights + shares.min() * (best - weights), 0)
            free[negative[shares.argmin()]] = False
        weights = best
    return weights / norms
