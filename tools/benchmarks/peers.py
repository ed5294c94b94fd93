"""The other ways to make fresh batches: Lhotse's sampler, and a grid of buckets."""

import warnings

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch
from espnet_batching.report.stock import pack


class Grid:
    """The scheme of arXiv 2503.05931.

    Buckets of equal mass on one stream are cut into buckets of equal mass on another,
    and each takes the largest batch size that fits the cap.
    """

    def __init__(
        self,
        lengths: Array,
        cost: Cost,
        cap: int,
        shape: tuple[int, int],
        streams: tuple[int, ...],
    ) -> None:
        outer, inner = lengths[list(streams)]
        self.buckets = [
            (rows, max(1, int(cap // cost(lengths[:, rows].max(axis=1)))))
            for slab in _equal_mass(np.arange(len(outer)), outer, shape[0])
            for rows in _equal_mass(slab, inner, shape[1])
        ]

    def epoch(self, seed: int) -> Epoch:
        rng = np.random.default_rng(seed)
        batches = []
        for rows, size in self.buckets:
            batches += np.split(rng.permutation(rows), range(size, len(rows), size))
        return pack(batches)


def _equal_mass(rows: Array, lengths: Array, parts: int) -> list[Array]:
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    mass = np.cumsum(lengths[rows])
    cuts = np.searchsorted(mass, np.linspace(0, mass[-1], parts + 1)[1:-1])
    return [part for part in np.split(rows, cuts) if len(part)]


class Lhotse:
    """`DynamicBucketingSampler`, at its best.

    It budgets one number per utterance, so it is given each one's whole cost as the
    duration. The cuts are in memory and in random order, as its authors advise.
    """

    def __init__(self, lengths: Array, cost: Cost, cap: int, buckets: int) -> None:
        from lhotse import MonoCut
        from lhotse.dataset import DynamicBucketingSampler

        costs = cost(lengths).tolist()
        order = np.random.default_rng(0).permutation(len(costs)).tolist()
        cuts = [MonoCut(str(row), 0, costs[row], 0) for row in order]
        self.sampler = DynamicBucketingSampler(
            cuts, max_duration=cap, num_buckets=buckets, shuffle=True
        )

    def keys(self, seed: int) -> list[list[str]]:
        self.sampler.set_epoch(seed)
        with warnings.catch_warnings(action="ignore"):
            return [[cut.id for cut in batch] for batch in self.sampler]

    def epoch(self, seed: int) -> Epoch:
        return pack(self.keys(seed))
