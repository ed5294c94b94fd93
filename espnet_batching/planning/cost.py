"""What one utterance costs, as a function of its lengths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Cost:
    """A polynomial in the streams' lengths that never falls as a length grows.

    A batch costs its size times the cost of its longest length in each stream.
    Streams are given by position, and `product` holds `(stream, stream, weight)`.

    >>> Cost(linear=(80, 1), per_item=5)(np.array([[100, 200], [7, 9]]))
    array([ 8012., 16014.])
    """

    linear: tuple[float, ...]
    quadratic: tuple[float, ...] = ()
    product: tuple[tuple[int, int, float], ...] = ()
    per_item: float = 0.0

    def __call__(self, lengths: Ints | Floats | Sequence[Any]) -> Floats:
        """The cost for lengths shaped `(streams, ...)`."""
        total = np.multiply(lengths[0], self.linear[0], dtype=np.float64)
        for i in range(1, len(self.linear)):
            if self.linear[i]:
                total = total + np.multiply(
                    lengths[i], self.linear[i], dtype=np.float64
                )
        squares = [(i, i, weight) for i, weight in enumerate(self.quadratic)]
        for i, j, weight in [*squares, *self.product]:
            if weight:
                total = (
                    total
                    + np.multiply(lengths[i], lengths[j], dtype=np.float64) * weight
                )
        return total + self.per_item if self.per_item else total

    def streams(self) -> list[int]:
        """The streams whose length changes the cost."""
        used = {
            i
            for terms in (self.linear, self.quadratic)
            for i, w in enumerate(terms)
            if w
        }
        return sorted(used.union(*[(i, j) for i, j, weight in self.product if weight]))
