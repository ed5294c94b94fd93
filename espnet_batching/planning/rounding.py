"""Adjust a skeleton to whole steps, whole updates, and the least batch size."""

import heapq
from dataclasses import replace

import numpy as np

from espnet_batching.planning.arrays import Array, run_starts, stable_order, sum_by
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.pools import Pools
from espnet_batching.planning.skeleton import Skeleton


def lacking_by_category(skeleton: Skeleton, min_size: int) -> Array:
    """The batches that splitting cannot provide to fill each category's last step."""
    batches = sum_by(skeleton.category, skeleton.batches)
    most = sum_by(skeleton.category, _most_batches(skeleton, min_size))
    return np.maximum(batches + -batches % skeleton.world_size - most, 0)


def split_batches(
    skeleton: Skeleton, min_size: int, multiple: int, rigid: Array | None = None
) -> Skeleton:
    """Add batches until categories fill whole steps, and steps are a `multiple`.

    Both hold as far as there are utterances enough. `rigid` cells are split last.
    """
    world = skeleton.world_size
    most = _most_batches(skeleton, min_size)
    have, could = (
        sum_by(skeleton.category, count) for count in (skeleton.batches, most)
    )
    steps = -(-have // world)
    missing = -steps.sum() % multiple
    spare = np.maximum(could // world - steps, 0)
    if missing <= spare.sum():
        roomiest = np.argsort(-spare, kind="stable")
        steps[roomiest] += np.diff(
            np.minimum(np.cumsum(spare[roomiest]), missing), prepend=0
        )
    extra = np.minimum(steps * world, could) - have
    batches, most_list = skeleton.batches.tolist(), most.tolist()
    was = skeleton.batches.tolist()
    is_rigid = [False] * len(was) if rigid is None else rigid.tolist()
    by_category = stable_order(skeleton.category)
    bounds = np.searchsorted(skeleton.category[by_category], np.arange(len(have) + 1))

    def entry(cell: int) -> tuple[bool, float, int]:
        # The cell whose batches shrink least goes first.
        return is_rigid[cell], (batches[cell] + 1) / was[cell], cell

    for category in np.flatnonzero(extra):
        cells = by_category[bounds[category] : bounds[category + 1]].tolist()
        queue = sorted(entry(cell) for cell in cells if batches[cell] < most_list[cell])
        for _ in range(extra[category]):
            cell = heapq.heappop(queue)[-1]
            batches[cell] += 1
            if batches[cell] < most_list[cell]:
                heapq.heappush(queue, entry(cell))
    return replace(skeleton, batches=np.array(batches))


def add_repeats(
    skeleton: Skeleton, members: Array, lacking: Array
) -> tuple[Skeleton, Array]:
    """Give each category `lacking` more batches, each of one of its last utterances.

    Returns the skeleton, with one more pool and cell for each such category, and the
    rows of the new pools.
    """
    short = np.flatnonzero(lacking)
    pool_category = np.zeros(skeleton.pool.max() + 1, np.int64)
    pool_category[skeleton.pool] = skeleton.category[skeleton.cell]
    sizes = sum_by(pool_category, sum_by(skeleton.pool, skeleton.count))
    ends = np.cumsum(sizes)
    rows = [members[ends[c] - 1 - np.arange(lacking[c]) % sizes[c]] for c in short]
    new = np.arange(len(short))
    category = np.append(skeleton.category, short)
    batches = np.append(skeleton.batches, lacking[short])
    order = np.lexsort((category, batches == 0))
    cell = np.argsort(order)[np.append(skeleton.cell, len(skeleton.batches) + new)]
    flows = stable_order(cell)
    pool = np.append(skeleton.pool, len(pool_category) + new)[flows]
    count = np.append(skeleton.count, lacking[short])[flows]
    grown = Skeleton(
        pool, cell[flows], count, batches[order], category[order], skeleton.world_size
    )
    return grown, np.concatenate(rows)


def raise_small_batches(
    skeleton: Skeleton, pools: Pools, budget: Budget
) -> Skeleton | None:
    """Move utterances to cells whose batches are too small. None if that fails."""
    least = budget.min_size
    if least == 1:
        return skeleton
    pool, cell, count = skeleton.pool, skeleton.cell, skeleton.count.copy()
    boxes = np.maximum.reduceat(pools.longest[:, pool], run_starts(cell), axis=1)
    if (budget.sizes(boxes) < least).any():
        return None
    surplus = skeleton.loads - least * skeleton.batches
    bounds = np.searchsorted(
        skeleton.category[cell], np.arange(skeleton.category.max() + 2)
    )
    moves = []
    for small in np.flatnonzero(surplus < 0):
        category = skeleton.category[small]
        flows = np.arange(bounds[category], bounds[category + 1])
        while surplus[small] < 0:
            flows = flows[(count[flows] > 0) & (surplus[cell[flows]] > 0)]
            joint = np.maximum(pools.longest[:, pool[flows]], boxes[:, [small]])
            if not len(flows) or budget.sizes(joint).max() < least:
                return None
            best = budget.cost(joint).argmin()
            flow = flows[best]
            moved = min(-surplus[small], count[flow], surplus[cell[flow]])
            boxes[:, small] = joint[:, best]
            count[flow] -= moved
            surplus[[small, cell[flow]]] += moved, -moved
            moves.append((pool[flow], small, moved))
    pool, cell, count = np.c_[[pool, cell, count], np.reshape(moves, (-1, 3)).T].astype(
        np.int64
    )
    # Flows between the same pool and cell are merged.
    links, label = np.unique(np.stack([cell, pool]), axis=1, return_inverse=True)
    return replace(
        skeleton, pool=links[1], cell=links[0], count=sum_by(label.ravel(), count)
    )


def _most_batches(skeleton: Skeleton, min_size: int) -> Array:
    return np.maximum(
        skeleton.loads // min_size * (skeleton.batches > 0), skeleton.batches
    )
