"""What one batch type does with a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.measures import Figures, batch_costs
from espnet_batching.shapes import ShapeTable

_WORST_SHOWN = 3


@dataclass(frozen=True)
class Longest:
    """The utterance to which a batch is padded in one stream."""

    stream: str
    key: str
    length: int


@dataclass(frozen=True)
class WorstBatch:
    size: int
    cost: float
    longest: list[Longest]


@dataclass(frozen=True)
class Score:
    """`options` are those that set the size of this type's batches."""

    batch_type: str
    options: dict[str, Any]
    figures: Figures
    left_out: int
    step_costs: Array
    """The padded cost of each step on its costliest rank."""
    worst: list[WorstBatch]


def score(
    batch_type: str,
    options: dict[str, Any],
    figures: Figures,
    *,
    table: ShapeTable,
    lengths: Array,
    cost: Cost,
    epochs: Sequence[Epoch],
) -> Score:
    """Add to `figures` what a person needs to see of one epoch, given rank by rank."""
    costs = np.array([batch_costs(lengths, cost, epoch) for epoch in epochs])
    seen = np.zeros(len(table), bool)
    for epoch in epochs:
        seen[epoch.rows] = True
    # All of budget's batches are near the cap: its worst are those where fewest fit.
    badness = costs / [e.sizes for e in epochs] if batch_type == "budget" else costs
    worst = []
    for place in np.argsort(-badness, axis=None, kind="stable")[:_WORST_SHOWN]:
        rank, step = divmod(int(place), costs.shape[1])
        rows = epochs[rank].take(np.array([step])).rows
        worst.append(WorstBatch(len(rows), costs[rank, step], _longest(table, rows)))
    left_out = len(table) - int(seen.sum())
    return Score(batch_type, options, figures, left_out, costs.max(axis=0), worst)


def _longest(table: ShapeTable, rows: Array) -> list[Longest]:
    lengths = table.lengths[:, rows]
    keys = table.key_list(rows[lengths.argmax(axis=1)])
    return list(map(Longest, table.streams, keys, lengths.max(axis=1).tolist()))
