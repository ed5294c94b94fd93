"""How a pool spreads over the cells that can hold it."""

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.pools import Pools

_ROUNDS = 5


def offers(
    pools: Pools, covers: Array, spread: float, world_size: int
) -> tuple[Array, Array, Array]:
    """Triples of a cell, a pool, and the share of that pool's rest for the cell.

    This is the Blahut-Arimoto iteration: a pool goes to a cell in proportion to the
    cell's batches, and exponentially less as the cell wastes more. Pools whose
    members often meet again spread further.
    """
    sizes, counts, exists = pools.cells.sizes, pools.counts, covers >= 0
    cells = np.where(exists, covers, pools.home)
    waste = (1 / sizes[cells] - 1 / sizes[pools.home]) / spread
    batches = np.full(len(sizes), float(world_size))
    crowding = np.full(len(counts), 0.1)
    for _ in range(_ROUNDS):
        # Close to exp(-x), in operations that round the same on every CPU, as all
        # ranks must arrive at one plan.
        fall = 1 / (1 + waste / (8 * crowding))
        for _ in range(3):
            fall *= fall
        shares = exists * fall * batches[cells]
        shares /= shares.sum(axis=0)
        loads = np.bincount(cells.ravel(), (shares * counts).ravel(), len(sizes))
        batches = loads / sizes + 1e-9
        steps = np.maximum(batches / world_size, 1)
        meetings = (shares * shares / steps[cells]).sum(axis=0)
        crowding = np.sqrt(crowding * np.maximum(meetings, 1e-4))
    of_rest = shares / np.maximum(np.cumsum(shares, axis=0), 1e-300)
    link, pool = np.nonzero(shares[1:] * counts > 0.05)
    return cells[1:][link, pool], pool, of_rest[1:][link, pool]
