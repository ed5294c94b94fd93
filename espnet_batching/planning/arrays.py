"""Operations on arrays that are cut into consecutive runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CHUNK = 1 << 16


def chunks(count: int) -> Iterator[slice]:
    """Slices small enough that their temporary arrays stay in the cache."""
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


def starts_of(counts: Array) -> Array:
    """Where each run begins, given the runs' sizes."""
    starts: Array = np.cumsum(counts) - counts
    return starts


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def ranges(starts: Array, counts: Array) -> Array:
    """All the indices of several ranges.

    >>> ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    indices = np.repeat((starts - starts_of(counts)).astype(np.int32), counts)
    for part in chunks(len(indices)):
        indices[part] += np.arange(*part.indices(len(indices)), dtype=np.int32)
    return indices


def take_ranges(values: Array, starts: Array, counts: Array) -> Array:
    """Join several ranges of an int32 array, with no memory beyond the result."""
    result = ranges(starts, counts)
    for part in chunks(len(result)):
        result[part] = values[result[part]]
    return result


def sum_by(labels: Array, counts: Array, size: int = 0) -> Array:
    """The whole-number total of `counts` for each label."""
    return np.bincount(labels, counts, size).astype(np.int64)


def sort_keys(keys: Array) -> Array:
    """Sort int64 `keys` in place and return the stable order that does it.

    A key must be non-negative and leave room for an index in its 63 bits. Sorting
    both as one number is several times faster than `argsort`.
    """
    bits = len(keys).bit_length()
    for part in chunks(len(keys)):
        keys[part] = keys[part] << bits | np.arange(*part.indices(len(keys)))
    keys.sort()
    order = np.empty(len(keys), np.int32)
    for part in chunks(len(keys)):
        order[part] = keys[part] & ((1 << bits) - 1)
        keys[part] >>= bits
    return order


def stable_order(keys: Array) -> Array:
    """The order that sorts small non-negative integers, keeping ties as they are."""
    return sort_keys(keys.astype(np.int64))


def random_state(*seeds: int) -> np.random.RandomState:
    """A generator whose shuffles, unlike `Generator`'s, never change with numpy."""
    return np.random.RandomState(np.random.PCG64([int(seed) % 2**64 for seed in seeds]))


def shuffle_runs(values: Array, counts: Array, random: np.random.RandomState) -> None:
    """Shuffle each run in place."""
    ends, long = np.cumsum(counts), counts > 1
    for start, end in zip(
        (ends - counts)[long].tolist(), ends[long].tolist(), strict=True
    ):
        random.shuffle(values[start:end])
