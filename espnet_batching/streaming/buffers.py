"""Cut a buffer of loaded utterances into batches, by their real lengths."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from espnet_batching.collate.common import Utterance
from espnet_batching.errors import BatchingError
from espnet_batching.planning import plan_batches
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.measures import Figures, measure

Batches = list[list[Utterance]]


def bins(utterance: Utterance) -> int:
    return sum(array.size for array in _arrays(utterance).values())


@dataclass(frozen=True)
class BufferPlanner:
    """Keeps the elements of all a batch's padded tensors within `cap`.

    `shares` is what the user's `batch_bins` was divided by to give the cap.
    """

    cap: int
    shares: int = 1
    max_batch_size: int | None = None
    keep_oversize: bool = False
    categories: Mapping[str, int] = field(default_factory=dict, repr=False)

    def plan(self, buffer: Sequence[Utterance], seed: int, vary: bool) -> Batches:
        """With `vary`, spend a few steps on new batch-mates for the same buffer."""
        batches: Batches = []
        groups = defaultdict(list)
        for utterance in buffer:
            if bins(utterance) > self.cap:
                batches.append(self._alone(utterance))
                continue
            # Utterances that differ in names or in channels cannot be padded together.
            kind = sorted((n, a.shape[1:]) for n, a in _arrays(utterance).items())
            groups[self.categories.get(utterance[0]), tuple(kind)].append(utterance)
        for (_, shapes), group in groups.items():
            lengths = [[len(data[name]) for _, data in group] for name, _ in shapes]
            epoch = plan_batches(
                np.array(lengths),
                Cost(linear=tuple(math.prod(shape) for _, shape in shapes)),
                self.cap,
                seed=seed,
                max_batch_size=self.max_batch_size,
                shuffle=vary,
            )
            for rows in np.split(epoch.rows, epoch.offsets[1:-1]):
                batches.append([group[row] for row in rows.tolist()])
        return batches

    def figures(self, batches: Batches) -> Figures:
        """The figures of one buffer. A stream has no next epoch to compare it with."""
        arrays = [_arrays(utterance) for batch in batches for utterance in batch]
        names = {name for some in arrays for name in some}
        sizes = np.array([[a[n].size if n in a else 0 for a in arrays] for n in names])
        rows = np.arange(len(arrays), dtype=np.int32)
        epoch = Epoch.from_sizes(rows, list(map(len, batches)))
        return measure(sizes, Cost((1,) * len(names)), self.cap, [epoch])

    def oversize_keys(self, batches: Batches) -> list[str]:
        return [batch[0][0] for batch in batches if bins(batch[0]) > self.cap]

    def _alone(self, utterance: Utterance) -> list[Utterance]:
        if self.keep_oversize:
            return [utterance]
        raise BatchingError(
            f"Utterance {utterance[0]!r} has {bins(utterance):,} bins after "
            f"preprocessing, over the cap of {self.cap:,} per rank. Raise batch_bins "
            f"to at least {bins(utterance) * self.shares:,}, or set "
            "batch_conf.oversize to 'keep'."
        )


def stretch(batches: Batches, steps: int) -> tuple[Batches, list[str]]:
    """Halve the largest batches until there are `steps`; no batch gets costlier.

    Only when each batch is down to one utterance are the cheapest ones repeated.
    Their keys are returned too.
    """
    result = list(batches)
    while len(result) < steps:
        largest = max(range(len(result)), key=lambda i: len(result[i]))
        batch = result[largest]
        if len(batch) == 1:
            break
        result[largest : largest + 1] = batch[::2], batch[1::2]
    again = sorted(result, key=lambda batch: bins(batch[0]))[: steps - len(result)]
    return result + again, [batch[0][0] for batch in again]


def _arrays(utterance: Utterance) -> dict[str, np.ndarray]:
    """Some tasks also pass mappings of annotations, which are not padded."""
    return {n: a for n, a in utterance[1].items() if isinstance(a, np.ndarray)}
