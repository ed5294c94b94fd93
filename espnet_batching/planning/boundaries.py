"""Where to cut lengths into buckets."""

import numpy as np

from espnet_batching.planning.arrays import Array, run_starts

MAX_BUCKETS = 256
_CUT_POINTS = 512


def place_boundaries(lengths: Array, buckets: int) -> list[Array]:
    """The boundaries that pad least, for each number of buckets up to `buckets`.

    >>> place_boundaries(np.array([1, 2, 3, 50, 51, 99]), 3)[-1].tolist()
    [50, 99]
    """
    ordered = np.sort(lengths)
    cuts = run_starts(ordered)
    if len(cuts) > 2 * _CUT_POINTS:
        by_count = ordered[np.arange(_CUT_POINTS) * len(ordered) // _CUT_POINTS]
        by_length = (
            ordered[0] + np.arange(_CUT_POINTS) * int(np.ptp(ordered)) // _CUT_POINTS
        )
        cuts = np.unique(
            np.searchsorted(
                ordered, np.append(by_count, by_length).astype(ordered.dtype)
            )
        )
    ends = np.append(cuts[1:], len(ordered))
    # padded[j, i] is the size of a bucket from cut i to the end of cut j.
    counts = ends[:, None] - cuts
    padded = np.where(
        counts > 0, counts * ordered[ends - 1][:, None].astype(float), np.inf
    )
    best, every = padded[:, 0], np.arange(len(cuts))
    choices: list[Array] = []
    placed = [ordered[:0]]
    for _ in range(1, min(buckets, len(cuts))):
        totals = padded + np.append(np.inf, best[:-1])
        choices.append(totals.argmin(axis=1))
        best = totals[every, choices[-1]]
        firsts = [len(cuts)]
        for choice in reversed(choices):
            firsts.append(choice[firsts[-1] - 1])
        placed.append(ordered[cuts[firsts[:0:-1]]])
    return placed


def bucket_of(lengths: Array, edges: Array) -> Array:
    """Each length's bucket, as int64. A length equal to a boundary goes above it."""
    longest = int(lengths.max())
    if longest < len(lengths):  # A table is then several times faster than a search.
        return np.searchsorted(edges, np.arange(longest + 1), "right")[lengths]
    return np.searchsorted(edges, lengths, "right")
