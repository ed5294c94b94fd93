"""How good batches are, for the training log, the report and the benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import Array, chunks, run_starts
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch

_REPEAT_SAMPLE = 250_000


@dataclass(frozen=True)
class Figures:
    """One epoch in numbers. Shares are fractions, and sizes and costs are per rank."""

    utterances: int
    steps: int
    min_size: int
    mean_size: float
    max_size: int
    costliest: float
    """The padded cost of the costliest batch."""
    peak: float | None
    """`costliest` over the cap, if there is one."""
    padding: float
    """The share of the padded cost that holds no data."""
    useful: float
    """The real cost over the number of batches times `costliest`."""
    repeat: float
    """The mean share of an utterance's batch-mates that it meets again next epoch."""
    balance: float
    """A step's costliest rank over its mean rank, on average; 1 is perfect."""


def measure(
    lengths: Array,
    cost: Cost,
    cap: float | None,
    epochs: Sequence[Epoch],
    next_epochs: Sequence[Epoch] | None = None,
) -> Figures:
    """Measure an epoch, given rank by rank. By default the next is the same."""
    padded = np.array([batch_costs(lengths, cost, epoch) for epoch in epochs])
    real = _real_cost(lengths, cost, epochs)
    sizes = np.concatenate([epoch.sizes for epoch in epochs])
    costliest = float(padded.max())
    means = padded.mean(axis=0)
    return Figures(
        utterances=int(sizes.sum()),
        steps=len(epochs[0]),
        min_size=int(sizes.min()),
        mean_size=float(sizes.mean()),
        max_size=int(sizes.max()),
        costliest=costliest,
        peak=costliest / cap if cap else None,
        padding=1 - float(real / padded.sum()) if costliest else 0.0,
        useful=real / (padded.size * costliest) if costliest else 1.0,
        repeat=repeat_share(epochs, next_epochs or epochs, lengths.shape[1]),
        balance=(
            float(np.mean(padded.max(axis=0)[means > 0] / means[means > 0]))
            if costliest
            else 1.0
        ),
    )


def batch_costs(lengths: Array, cost: Cost, epoch: Epoch) -> Array:
    """The padded cost of each batch."""
    return epoch.sizes * cost(epoch.longest(lengths))


def repeat_share(
    epochs: Sequence[Epoch], next_epochs: Sequence[Epoch], rows: int
) -> float:
    """The repeat share, over the utterances that have batch-mates.

    On a large corpus it is taken on evenly spaced batches of 250,000 utterances in all.
    """
    next_batch = np.full(rows, -1, np.int32)
    batches = 0
    for epoch in next_epochs:
        numbers = np.arange(batches, batches + len(epoch), dtype=np.int32)
        next_batch[epoch.rows] = np.repeat(numbers, epoch.sizes)
        batches += len(epoch)
    stride = -(-sum(len(epoch.rows) for epoch in epochs) // _REPEAT_SAMPLE)
    met, mated = 0.0, 0
    for whole in epochs:
        epoch = whole.take(np.arange(0, len(whole), stride))
        now = np.repeat(np.arange(len(epoch)), epoch.sizes)
        then = next_batch[epoch.rows]
        pairs = np.sort((now * batches + then)[then >= 0])
        if len(pairs):
            starts = run_starts(pairs)
            together = np.diff(starts, append=len(pairs))
            mates = np.maximum(epoch.sizes[pairs[starts] // batches] - 1, 1)
            met += float((together * (together - 1) / mates).sum())
        mated += int(epoch.sizes[epoch.sizes > 1].sum())
    return met / mated if mated else 0.0


def useful_limit(lengths: Array, cost: Cost, cap: float) -> float:
    """The highest *useful* that a plan which reaches the cap could have."""
    return float(
        cost(lengths).sum() / ((1 / Budget(cost, cap).sizes(lengths)).sum() * cap)
    )


def _real_cost(lengths: Array, cost: Cost, epochs: Sequence[Epoch]) -> float:
    """The cost without padding. Sorted rows are read several times faster."""
    rows = np.concatenate([epoch.rows for epoch in epochs])
    rows.sort()
    parts = (lengths.take(rows[part], axis=1) for part in chunks(len(rows)))
    return sum(float(cost(some).sum()) for some in parts)
