"""Batches of a fixed size within length buckets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.planning.arrays import Array, run_starts, sort_keys, stable_order
from espnet_batching.planning.boundaries import bucket_of, place_boundaries
from espnet_batching.planning.epochs import Plan
from espnet_batching.planning.search import DEFAULT_MAX_REPEAT, unreachable
from espnet_batching.planning.skeleton import Repeat, Skeleton

_MAX_CHOSEN_BUCKETS = 100
# Below this many buckets, new batch-mates cost more padding than they are worth.
_FEW_BUCKETS = 10


@dataclass(frozen=True)
class Bucketing:
    """One rank's batch size, and the cap on that size times the longest `stream`."""

    batch_size: int
    cap: int | None
    stream: int
    drop_last: bool
    world_size: int
    min_size: int

    def halvings(self, lengths: Array) -> Array:
        """How often a batch must be halved to hold each length."""
        if self.cap is None:
            return np.zeros(len(lengths), np.int64)
        longest = [
            self.cap // (self.batch_size >> h)
            for h in range(self.batch_size.bit_length() - 1)
        ]
        return np.searchsorted(np.array(longest, np.int64), lengths)


def plan_buckets(
    lengths: Array,
    rows: Array,
    bucketing: Bucketing,
    boundaries: Sequence[int] | int | None,
    *,
    category: Array | None,
    shuffle: bool,
    max_repeat: float | None,
    multiple: int,
) -> tuple[Plan, list[int]]:
    """Plan `rows` by their first stream. Returns the plan and its boundaries."""
    first = lengths[0][rows]
    if not shuffle:
        longest_first = stable_order(first.max() - first)
        rows, first = rows[longest_first], first[longest_first]
    halvings = bucketing.halvings(lengths[bucketing.stream][rows]).astype(np.int8)
    if bucketing.batch_size >> int(halvings.max()) < bucketing.min_size:
        raise BatchingError(
            f"Halving takes a batch of {bucketing.batch_size} below min_batch_size,"
            f" which is {bucketing.min_size} on each rank. Lower min_batch_size or"
            " raise the cap."
        )
    categories = None if category is None else category[rows]

    def lay_out(edges: Array) -> tuple[Skeleton, Array, Array]:
        buckets = len(edges) + 1
        pools = buckets - 1 - bucket_of(first, edges)
        if categories is not None:
            pools += categories.astype(np.int64) * buckets
        pools = pools << 6 | halvings
        order = sort_keys(pools)
        starts = run_starts(pools)
        counts, kinds = np.diff(starts, append=len(pools)), pools[starts]
        sizes = bucketing.batch_size >> (kinds & 63)
        skeleton, rigid = _cells(counts, sizes, (kinds >> 6) // buckets, bucketing)
        return skeleton, rigid, rows[order]

    if boundaries is None:
        target = DEFAULT_MAX_REPEAT if max_repeat is None else max_repeat
        kinds = 1 if categories is None else np.count_nonzero(np.bincount(categories))
        steps = len(rows) / (bucketing.batch_size * bucketing.world_size * kinds)
        fewest = max(min(int(steps / 3), _FEW_BUCKETS) if max_repeat is None else 0, 1)
        # Each bucket repeats about one step's worth of batch-mates.
        count = max(int((target if shuffle else 1) * steps), fewest)
        placed = place_boundaries(first, min(count, _MAX_CHOSEN_BUCKETS))
        while True:
            edges = placed[-1]
            skeleton, rigid, members = lay_out(edges)
            repeat = skeleton.repeat() if shuffle else Repeat()
            if repeat.unlucky <= target or len(placed) <= fewest:
                break
            del placed[max(len(placed) * 7 // 8, fewest) :]
        if max_repeat is not None and repeat.share > max_repeat:
            raise unreachable(max_repeat, repeat.share)
    else:
        if isinstance(boundaries, int):
            edges = place_boundaries(first, boundaries)[-1]
        else:
            edges = np.array(boundaries, np.int64)
        skeleton, rigid, members = lay_out(edges)
    plan = Plan(
        skeleton,
        members,
        lengths,
        shuffle=shuffle,
        min_size=bucketing.min_size,
        multiple=multiple,
        rigid=rigid,
    )
    return plan, edges.tolist()


def _cells(
    counts: Array, sizes: Array, category: Array, bucketing: Bucketing
) -> tuple[Skeleton, Array]:
    """Each pool feeds three cells: its full steps but one, the last, and the rest.

    Only the last two are split to round the steps, so the first is returned as rigid.
    """
    world, least = bucketing.world_size, bucketing.min_size
    steps, rest = np.divmod(counts, sizes * world)
    last = np.minimum(steps, 1) * world
    batches = np.stack([steps * world - last, last, np.minimum(rest // least, world)])
    loads = np.stack([batches[0] * sizes, last * sizes, rest])
    if bucketing.drop_last:
        batches[2] = 0
    else:
        # A rest too small for a batch of its own is evened out with the last full step.
        needed = -(-rest // sizes)
        joins = batches[2] < needed
        batches[2] = np.where(joins, last + needed, batches[2])
        loads[2] += joins * loads[1]
        batches[1, joins] = loads[1, joins] = 0
        if (loads < batches * least).any():
            raise BatchingError(
                f"A bucket's remainder cannot be made into batches of at least {least}"
                " on each rank. Lower min_batch_size, use fewer buckets, or set"
                " drop_last_iter."
            )
    kind, pool = np.nonzero(loads)
    count, batches = loads[kind, pool], batches[kind, pool]
    if not batches.any():
        raise BatchingError(
            f"No bucket holds a full batch of {bucketing.batch_size * world}, so"
            " dropping the remainders leaves nothing. Lower batch_size, or turn"
            " drop_last(_iter) off."
        )
    order = np.lexsort((category[pool], batches == 0))
    cells = np.arange(len(pool))
    skeleton = Skeleton(
        pool[order], cells, count[order], batches[order], category[pool][order], world
    )
    return skeleton, kind[order] == 0
