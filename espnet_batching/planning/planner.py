"""From lengths and a budget to a plan."""

from espnet_batching.planning.arrays import (
    Array,
    permutation,
    random_bits,
    shuffle_runs,
)
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch, Plan
from espnet_batching.planning.histogram import build_histogram
from espnet_batching.planning.search import Search
from espnet_batching.planning.trials import Trials


def plan_budget(
    lengths: Array,
    rows: Array,
    budget: Budget,
    *,
    category: Array | None = None,
    shuffle: bool = True,
    max_repeat: float | None = None,
    world_size: int = 1,
    multiple: int = 1,
) -> Plan:
    """Plan the int32 `rows` of `lengths`, which come in a fixed but arbitrary order."""
    histogram = build_histogram(lengths, rows, category, budget)
    trials = Trials(histogram, budget, world_size)
    best = Search(trials, max_repeat).best() if shuffle else trials.tightest
    members = histogram.rows_of(best.pools.points)
    del histogram, trials
    if shuffle and world_size > 1:
        # Ranks take consecutive members of a pool, and none may get only its long ones.
        shuffle_runs(members, best.pools.counts, random_bits(0))
    return Plan(
        best.skeleton,
        members,
        lengths,
        shuffle=shuffle,
        min_size=budget.min_size,
        multiple=multiple,
    )


def plan_batches(
    lengths: Array,
    cost: Cost,
    cap: float,
    *,
    seed: int,
    max_repeat: float | None = None,
    max_batch_size: int | None = None,
    shuffle: bool = True,
) -> Epoch:
    """One epoch for `(streams, utterances)` lengths. What is over the cap is alone.

    >>> import numpy as np
    >>> plan_batches(np.array([[100, 900, 100, 100]]), Cost((1,)), 1000, seed=0).sizes
    array([3, 1])
    """
    rows = permutation(lengths.shape[1], random_bits(0))
    budget = Budget(cost, cap, max_size=max_batch_size)
    return plan_budget(
        lengths, rows, budget, shuffle=shuffle, max_repeat=max_repeat
    ).epoch(seed)
