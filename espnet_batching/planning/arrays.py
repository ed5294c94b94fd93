"""Operations on arrays that are cut into consecutive runs."""

from collections.abc import Iterator
from itertools import pairwise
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
    if counts.sum() > 128 * len(counts):
        bounds = zip(starts.tolist(), (starts + counts).tolist(), strict=True)
        return np.concatenate([values[start:end] for start, end in bounds])
    return take_into(ranges(starts, counts), values)


def take_into(indices: Array, values: Array) -> Array:
    """Overwrite `indices` with `values[indices]`."""
    for part in chunks(len(indices)):
        indices[part] = values.take(indices[part])
    return indices


def run_maxima(lengths: Array, rows: Array, starts: Array) -> Array:
    """The longest of each stream in each run of `rows`."""
    longest = np.zeros((len(lengths), len(starts)), lengths.dtype)
    for part in chunks(len(rows)):
        first = np.searchsorted(starts, part.start, "right") - 1
        end = np.searchsorted(starts, part.stop)
        local = np.maximum(starts[first:end] - part.start, 0)
        most = np.maximum.reduceat(lengths.take(rows[part], axis=1), local, axis=1)
        np.maximum(longest[:, first:end], most, out=longest[:, first:end])
    return longest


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


def random_bits(*seeds: int) -> np.random.PCG64:
    """Raw bits are the one random stream that numpy keeps the same in every release."""
    return np.random.PCG64([int(seed) % 2**64 for seed in seeds])


def permutation(count: int, random: np.random.PCG64) -> Array:
    """The numbers below `count` in a random order."""
    values = np.arange(count, dtype=np.int32)
    shuffle_runs(values, np.array([count]), random)
    return values


def shuffle_runs(values: Array, counts: Array, random: np.random.PCG64) -> None:
    """Shuffle each run in place, by sorting many runs at once on random numbers."""
    counts = counts[counts > 0]
    starts = np.append(0, np.cumsum(counts))
    firsts = run_starts(starts[:-1] // (_CHUNK // 8)).tolist() if len(counts) else []
    for first, end in pairwise([*firsts, len(counts)]):
        some = values[starts[first] : starts[end]]
        run_bits, place_bits = (end - first).bit_length(), len(some).bit_length()
        keys = random.random_raw(len(some))
        keys >>= run_bits + place_bits
        keys <<= place_bits
        runs = np.arange(end - first, dtype=np.uint64) << (64 - run_bits)
        keys |= np.repeat(runs, counts[first:end])
        keys |= np.arange(len(some), dtype=np.uint64)
        keys.sort()
        keys &= (1 << place_bits) - 1
        some[:] = some.take(keys.view(np.int64))
