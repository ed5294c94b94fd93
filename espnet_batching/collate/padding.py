"""The one padding routine, and the checks of what goes into it."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from espnet_batching.errors import BatchingError

# Below this many bytes a row, a mask over the batch beats a Python step per row.
_SHORT_ROW_BYTES = 2048


def pad_arrays(
    arrays: Sequence[np.ndarray],
    lengths: np.ndarray,
    width: int,
    filler: np.ndarray,
    pad_right: bool = True,
) -> np.ndarray:
    """Pad along the first axis to `width`, in the type of the scalar `filler`.

    Raises numpy's ValueError if other axes differ; `check_shapes` then says where.
    """
    shape = (width, *arrays[0].shape[1:])
    if math.prod(shape) * filler.itemsize < _SHORT_ROW_BYTES:
        flat = np.concatenate(arrays, dtype=filler.dtype, casting="unsafe")
        return pad_flat(flat, lengths, width, filler, pad_right)

    # One concatenation of items and gaps writes each byte of the result once.
    gaps = (width - lengths).tolist()
    blank = np.full((max(gaps), *shape[1:]), filler)
    pieces = [blank] * (2 * len(arrays))
    pieces[not pad_right :: 2] = arrays
    pieces[pad_right::2] = [blank[:gap] for gap in gaps]
    padded = np.empty((len(arrays), *shape), filler.dtype)
    rows = padded.reshape(len(arrays) * width, *shape[1:])
    np.concatenate(pieces, out=rows, casting="unsafe")
    return padded


def pad_flat(
    flat: np.ndarray,
    lengths: np.ndarray,
    width: int,
    filler: np.ndarray,
    pad_right: bool = True,
) -> np.ndarray:
    """Like `pad_arrays`, for items that lie end to end in `flat`."""
    padded = np.empty((len(lengths), width, *flat.shape[1:]), filler.dtype)
    padded[...] = filler
    padded[_masks(width, pad_right)[lengths]] = flat
    return padded


@lru_cache(maxsize=256)
def _masks(width: int, pad_right: bool) -> np.ndarray:
    """Row n marks the places of an item of length n. All rows view one short array."""
    places = np.arange(2 * width)
    if pad_right:
        return sliding_window_view(places < width, width)[::-1]
    return sliding_window_view(places >= width, width)


def lengths_of(items: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(len, items), np.int64, len(items))


def longest_of(lengths: np.ndarray) -> int:
    # On a small batch, `max` alone would take a tenth of the whole time.
    return int(lengths[lengths.argmax()])


def check_shapes(arrays: Sequence[np.ndarray], name: Callable[[int], str]) -> None:
    """Name the first array that cannot be padded with the others on its first axis."""
    for i, array in enumerate(arrays):
        if array.ndim == 0:
            raise BatchingError(f"{name(i)} is a scalar, which has no axis to pad.")
        if array.shape[1:] != arrays[0].shape[1:]:
            raise BatchingError(
                f"{name(i)} has the shape {array.shape[1:]} beside the padded axis, "
                f"but {name(0)} has {arrays[0].shape[1:]}. Only the padded axis may "
                "differ within a batch."
            )


@lru_cache(maxsize=256, typed=True)
def as_filler(value: Any, dtype: np.dtype, where: str) -> np.ndarray:
    """Return `value` as a scalar of `dtype`. Only floats may be rounded on the way."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            filler = np.array(value, dtype)
        is_float = dtype.kind in "fc" and np.asarray(value).dtype.kind in "biufc"
        if is_float or filler.item() == value:
            return filler
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise BatchingError(
        f"{where} is {value!r}, which the type {dtype} cannot hold. "
        "Pad with another value, or use a wider type."
    )
