"""What calibration needs to know of a set of utterances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_batching.planning.cost import Cost, Ints
from espnet_batching.planning.epochs import Epoch


@dataclass(frozen=True)
class Corpus:
    lengths: Ints  # (streams, utterances)
    rows: Ints  # Those that pass the user's filters.
    make_batch: Callable[[Ints], Any]
    plan: Callable[[Cost, float], Epoch]  # Never refuses a row over the cap.
    name: Callable[[int], str] = "utterance {}".format
    categories: Ints | None = (
        None  # Of each row; 0, among `rows`, has the widest features.
    )
    min_batch_size: int = 1
    max_batch_size: int | None = None
    oversize_allowed: bool = False
    other_ways: str = "leave such utterances out"  # When some are too long.

    def longest(self, rows: Ints) -> tuple[int, ...]:
        return tuple(self.lengths[:, rows].max(axis=1).tolist())

    def category(self, rows: Ints) -> int:
        return 0 if self.categories is None else int(self.categories[rows[0]])

    def filled(self, rows: Ints, size: int, cost: Cost) -> Ints:
        """A batch of `size` with the longest of `rows`, and copies of the costliest.

        Some layers skip padding, so the batch-mates must have as little as can be.
        """
        lengths = self.lengths[:, rows]
        leaders = rows[np.unique(lengths.argmax(axis=1))]
        return np.append(leaders, np.repeat(rows[cost(lengths).argmax()], size))[:size]
