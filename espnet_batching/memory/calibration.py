"""The result of a calibration: a cost in bytes, and the cap that goes with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from espnet_batching.errors import BatchingError
from espnet_batching.memory.sizes import format_memory
from espnet_batching.planning import plan_batches
from espnet_batching.planning.cost import Cost, Ints


@dataclass(frozen=True)
class Calibration:
    """A step peaks at `fixed + size * cost(longest lengths)`. All are in bytes."""

    streams: tuple[str, ...]
    cost: Cost
    fixed: int
    cap: int  # On `size * cost`, on one device.
    valid_cap: int
    limit: int
    margin: float
    predicted: int  # The peak of the costliest batch in the plan that was verified.
    described: bool  # False if the terms do not fit the model.
    parts: Mapping[str, int]  # What stays in memory, by name.

    def peak(self, size: int, **longest: int) -> float:
        """The predicted peak of a step, given the longest length of each stream."""
        return self.fixed + size * float(self.cost(self._ordered(longest)))

    def batches(
        self, lengths: Mapping[str, ArrayLike], seed: int = 0
    ) -> list[list[int]]:
        """One epoch under the limit, as lists of positions in `lengths`."""
        columns = np.array(self._ordered(lengths))
        epoch = plan_batches(columns, self.cost, self.cap, seed=seed)
        return [rows.tolist() for rows in np.split(epoch.rows, epoch.offsets[1:-1])]

    def formula(self) -> str:
        """The cost of one utterance, with its terms of weight zero left out."""
        conf = cost_conf(self.cost, self.streams)
        terms = {
            "": conf["per_item"],
            **conf["linear"],
            **{f"{name}^2": weight for name, weight in conf["quadratic"].items()},
            **conf["product"],
        }
        return " + ".join(f"{w:.4g} {name}".strip() for name, w in terms.items() if w)

    def summary(self) -> str:
        parts = [f"{name} {format_memory(n)}" for name, n in self.parts.items() if n]
        return (
            f"max_memory {format_memory(self.limit)}: a step takes "
            f"{format_memory(self.fixed)} fixed + batch size x ({self.formula()}) "
            f"bytes; {', '.join(parts) or 'no weights'}; predicted peak "
            f"{format_memory(self.predicted)}; margin {self.margin:.0%}"
        )

    def _ordered(self, by_stream: Mapping[str, Any]) -> list[Any]:
        if set(by_stream) != set(self.streams):
            raise BatchingError(
                f"This calibration is for the streams {list(self.streams)}, but got "
                f"lengths of {list(by_stream)}."
            )
        return [by_stream[name] for name in self.streams]


def cost_conf(cost: Cost, streams: tuple[str, ...]) -> dict[str, Any]:
    """A cost as `batch_conf.cost` spells it."""
    return {
        "per_item": cost.per_item,
        "linear": dict(zip(streams, cost.linear, strict=True)),
        "quadratic": dict(zip(streams, cost.quadratic, strict=True)),
        "product": {f"{streams[i]}*{streams[j]}": w for i, j, w in cost.product},
    }


def describe_lengths(lengths: Ints) -> str:
    """A line that changes with the set of lengths, but not with their order."""
    mixed = np.zeros(lengths.shape[1], np.uint64)
    for stream in lengths:
        mixed = (mixed + stream.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    longest = ", ".join(map(str, lengths.max(axis=1, initial=0).tolist()))
    return f"{len(mixed)} utterances, up to {longest} long ({int(mixed.sum()):016x})"
