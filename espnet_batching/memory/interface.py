"""Calibration for any `torch.nn.Module`."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from espnet_batching.errors import BatchingError
from espnet_batching.memory.calibration import Calibration, describe_lengths
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.procedure import Procedure
from espnet_batching.memory.rehearsal import Loss, Rehearsal, loss_of
from espnet_batching.planning import plan_batches
from espnet_batching.planning.cost import Ints
from espnet_batching.ranks import Ranks


def calibrate(
    model: torch.nn.Module,
    make_batch: Callable[[list[int]], Any],
    lengths: Mapping[str, ArrayLike],
    max_memory: str | int,
    *,
    loss: Loss | None = None,
    optimizers: torch.optim.Optimizer | Sequence[torch.optim.Optimizer] = (),
    accumulate: bool = False,
    distributed: bool = False,
    path: str | os.PathLike[str] | None = None,
    depends_on: Mapping[str, Any] | None = None,
) -> Calibration:
    """Measure `model`, and find the cost and cap that keep a step under the limit.

    The model, the optimisers and the random generators are left as they were.

    Args:
        model: On the CPU or one CUDA device, and not yet wrapped in DDP.
        make_batch: Takes positions in `lengths`, which may repeat, and returns
            their padded batch on the model's device.
        lengths: The length of every utterance, for each stream by name.
        max_memory: `"30GiB"`, `"90%"` of the device, or bytes.
        loss: Takes a batch and returns its loss, or yields several that are
            propagated back in turn. Put `torch.autocast` here. By default the model
            is called with the batch, and the loss is its output, the first of its
            outputs, or their `"loss"`.
        optimizers: Their state and the memory of their update are counted.
        accumulate: Whether gradients are kept over several steps.
        distributed: All ranks call this together, with the same `lengths`, and get
            the tightest result. DDP's buckets are counted.
        path: A file that keeps the result. It is reused while the model, the
            device, the limit, the lengths and `depends_on` stay the same.
        depends_on: Plain data on what else affects memory, such as the precision.

    >>> class Model(torch.nn.Linear):
    ...     def forward(self, speech):
    ...         return super().forward(speech).square().mean()
    >>> lengths = {"speech": np.arange(50, 450)}
    >>> def make_batch(rows):
    ...     return torch.randn(len(rows), lengths["speech"][rows].max(), 8)
    >>> calibration = calibrate(Model(8, 64), make_batch, lengths, "4MiB")
    >>> calibration.predicted < 4 * 2**20
    True
    >>> sum(map(len, calibration.batches(lengths, seed=1)))
    400
    """
    columns = _columns(lengths)
    ranks, shapes = Ranks(distributed), describe_lengths(columns)
    if len(set(ranks.gather(shapes))) > 1:
        raise BatchingError(
            "lengths differs between the ranks. Pass those of the whole corpus on each."
        )
    corpus = Corpus(
        columns,
        np.arange(columns.shape[1]),
        lambda rows: make_batch(rows.tolist()),
        lambda cost, cap: plan_batches(columns, cost, cap, seed=0),
    )
    if isinstance(optimizers, torch.optim.Optimizer):
        optimizers = [optimizers]
    loss = loss or partial(loss_of, model)
    rehearsal = Rehearsal(model, loss, optimizers, accumulate, ranks=ranks)
    if distributed:
        rehearsal.reserved = rehearsal.gradients
    return Procedure(
        rehearsal,
        tuple(lengths),
        max_memory,
        lambda: [corpus],
        path=None if path is None else Path(path),
        depends_on={"shapes": shapes, **(depends_on or {})},
    ).run()


def _columns(lengths: Mapping[str, ArrayLike]) -> Ints:
    if not isinstance(lengths, Mapping) or not lengths:
        raise BatchingError(
            "lengths must map each stream's name to its lengths, as in "
            f"{{'speech': [130, 98]}}, but is {lengths!r:.60}."
        )
    columns = {name: np.asarray(column) for name, column in lengths.items()}
    for name, column in columns.items():
        whole = column.ndim == 1 and column.dtype.kind in "iu"
        if not whole or not len(column) or column.min() < 0:
            raise BatchingError(
                f"lengths[{name!r}] must list one or more whole numbers, none "
                f"negative, but is {lengths[name]!r:.60}."
            )
    counts = {name: len(column) for name, column in columns.items()}
    if len(set(counts.values())) > 1:
        raise BatchingError(f"The streams of lengths differ in their counts: {counts}.")
    return np.array(list(columns.values()), np.int64)
