"""How many utterances a batch may hold."""

from dataclasses import dataclass

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.cost import Cost

MAX_BATCH_SIZE = 1 << 20


@dataclass(frozen=True)
class Budget:
    """The limits on one rank's batch."""

    cost: Cost
    cap: float
    min_size: int = 1
    max_size: int | None = None

    def sizes(self, longest: Array) -> Array:
        """The largest batch for each column of `longest`, as whole floats.

        It is at least 1, so an utterance over the cap gets a batch of its own.

        >>> Budget(Cost((1,)), 1000).sizes(np.array([[300, 500, 4000]])).tolist()
        [3.0, 2.0, 1.0]
        """
        cost = np.maximum(self.cost(longest), self.cap / 2**30)
        sizes = np.floor(self.cap / cost)
        sizes -= sizes * cost > self.cap  # The division may have rounded up.
        largest = min(self.max_size or MAX_BATCH_SIZE, MAX_BATCH_SIZE)
        return np.minimum(np.maximum(sizes, 1), largest)
