"""`Pad` and `Stack`: a list of items becomes one array."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from espnet_batching.collate.padding import (
    as_filler,
    check_shapes,
    lengths_of,
    longest_of,
    pad_arrays,
    pad_flat,
)
from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, convert


class Pad:
    """Pad arrays or lists to one length, and stack them on a new first axis.

    Args:
        pad_val: What fills the gaps. The result's type must be able to hold it.
        axis: The items' axis to pad; all others must agree.
        ret_length: Also return the lengths: True for int32, or their type.
        dtype: The result's type; by default the promotion of all non-empty items.
        pad_right: Pad after each item, or else before it.
        pad_to: A fixed length. A longer item is an error.
        multiple_of: Round the length up to a multiple of this.

    >>> padded, lengths = Pad(-1, ret_length=True)([[1, 2, 3], [4], []])
    >>> padded.tolist(), lengths.tolist()
    ([[1, 2, 3], [4, -1, -1], [-1, -1, -1]], [3, 1, 0])
    """

    def __init__(
        self,
        pad_val: Any = 0,
        axis: int = 0,
        ret_length: bool | DTypeLike | None = False,
        dtype: DTypeLike | None = None,
        pad_right: bool = True,
        *,
        pad_to: int | None = None,
        multiple_of: int | None = None,
    ) -> None:
        if np.ndim(pad_val):
            raise BatchingError(f"pad_val must be a single value, not {pad_val!r}.")
        self.pad_val = np.asarray(pad_val).item()
        self.axis = convert(axis, int, "axis")
        if isinstance(ret_length, (bool, np.bool_)):
            ret_length = np.int32 if ret_length else None
        self.length_dtype = _as_dtype(ret_length, "ret_length")
        self.dtype = _as_dtype(dtype, "dtype")
        self.pad_right = bool(pad_right)
        self.pad_to = None if pad_to is None else at_least(pad_to, 0, "pad_to")
        self.multiple_of = (
            1 if multiple_of is None else at_least(multiple_of, 1, "multiple_of")
        )
        if (self.pad_to or 0) % self.multiple_of:
            raise BatchingError(
                f"pad_to {pad_to} is no multiple of multiple_of {multiple_of}. "
                "Set only one of them."
            )
        if self.dtype is not None:
            as_filler(self.pad_val, self.dtype, "pad_val")

    def __call__(self, data: Iterable[Any]) -> Any:
        items = as_batch(data)
        kinds = set(map(type, items))
        flat = None
        if kinds <= {list, tuple} and self.axis in (0, -1):
            flat = _flat_numbers(items) if any(items) else np.full(0, self.pad_val)
        if flat is None:
            arrays = items if kinds == {np.ndarray} else _as_arrays(items)
            padded, lengths = self._pad_arrays(arrays)
        else:
            padded, lengths = self._pad_lists(items, flat)
        if self.length_dtype is None:
            return padded
        if self.length_dtype not in (np.int32, np.int64):
            _check_range(lengths, self.length_dtype, "The length of item")
        return padded, lengths.astype(self.length_dtype)

    def _pad_lists(
        self, items: list[Any], flat: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        dtype = flat.dtype if self.dtype is None else self.dtype
        if not _fits(flat, dtype):
            _check_range(items, dtype)
        lengths = lengths_of(items)
        filler = as_filler(self.pad_val, dtype, "pad_val")
        width = self._width(lengths)
        return pad_flat(flat, lengths, width, filler, self.pad_right), lengths

    def _pad_arrays(self, arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        ndims = set(map(attrgetter("ndim"), arrays))
        ndim = max(ndims)
        if 0 in ndims:
            check_shapes([a.ravel() if a.ndim else a for a in arrays], _item)
        if not -ndim <= self.axis < ndim:
            raise BatchingError(
                f"axis is {self.axis}, but item 0 has the shape {arrays[0].shape}."
            )
        axis = self.axis % ndim
        if axis or len(ndims) > 1:
            arrays = _axis_first(arrays, axis, ndim)
        lengths = lengths_of(arrays)
        filler = as_filler(self.pad_val, self._dtype(arrays, lengths), "pad_val")
        width = self._width(lengths)
        try:
            padded = pad_arrays(arrays, lengths, width, filler, self.pad_right)
        except ValueError:
            check_shapes(arrays, _item)
            raise
        if axis:
            padded = np.ascontiguousarray(np.moveaxis(padded, 1, axis + 1))
        return padded, lengths

    def _dtype(self, arrays: list[np.ndarray], lengths: np.ndarray) -> np.dtype:
        dtypes = set(map(attrgetter("dtype"), arrays))
        if len(dtypes) > 1 and lengths.any():
            dtypes = set(map(attrgetter("dtype"), compress(arrays, lengths)))
        found = np.result_type(*dtypes)
        if self.dtype is None:
            return found
        if _may_overflow(found, self.dtype):
            everything = np.concatenate(arrays, None, dtype=found, casting="unsafe")
            if not _fits(everything, self.dtype):
                _check_range(arrays, self.dtype)
        return self.dtype

    def _width(self, lengths: np.ndarray) -> int:
        longest = longest_of(lengths)
        if self.pad_to is None:
            return longest + -longest % self.multiple_of
        if longest > self.pad_to:
            raise BatchingError(
                f"Item {lengths.argmax()} has the length {longest:,}, over pad_to "
                f"{self.pad_to:,}. Raise pad_to, or shorten the item."
            )
        return self.pad_to


class Stack:
    """Stack items of one shape along a new axis.

    >>> Stack()([[1, 2], [3, 4]]).tolist()
    [[1, 2], [3, 4]]
    """

    def __init__(self, axis: int = 0, dtype: DTypeLike | None = None) -> None:
        self.axis = convert(axis, int, "axis")
        self.dtype = _as_dtype(dtype, "dtype")

    def __call__(self, data: Iterable[Any]) -> np.ndarray:
        items = as_batch(data)
        try:
            stacked = np.array(items)
        except (ValueError, TypeError, RuntimeError):
            shapes = [array.shape for array in _as_arrays(items)]
            i = next(i for i, shape in enumerate(shapes) if shape != shapes[0])
            raise BatchingError(
                f"Item {i} has the shape {shapes[i]}, but item 0 has {shapes[0]}. "
                "Stack needs equal shapes; Pad takes different lengths."
            ) from None
        if not -stacked.ndim <= self.axis < stacked.ndim:
            raise BatchingError(
                f"axis is {self.axis}, but item 0 has the shape {stacked.shape[1:]}."
            )
        if self.dtype is not None and not _fits(stacked, self.dtype):
            _check_range(items, self.dtype)
        if self.axis:
            stacked = np.moveaxis(stacked, 0, self.axis)
        return np.ascontiguousarray(stacked, self.dtype)


def as_batch(data: Iterable[Any]) -> list[Any]:
    items = list(data)
    if not items:
        raise BatchingError("The batch is empty: it needs at least one item.")
    return items


def _item(index: int) -> str:
    return f"item {index}"


def _as_dtype(dtype: Any, where: str) -> np.dtype | None:
    try:
        return None if dtype is None else np.dtype(dtype)
    except TypeError:
        raise BatchingError(f"{where} must be a numpy type, not {dtype!r}.") from None


def _flat_numbers(items: list[Any]) -> np.ndarray | None:
    """All the numbers of plain lists in one conversion; None for any other lists."""
    first = next(chain.from_iterable(items))
    if not isinstance(first, (int, float)):
        return None
    try:
        return np.array(list(chain.from_iterable(items)))
    except ValueError:
        return None


def _as_arrays(items: list[Any]) -> list[np.ndarray]:
    arrays = []
    for i, item in enumerate(items):
        try:
            arrays.append(np.asarray(item))
        except ValueError:
            raise BatchingError(f"Item {i} is ragged: its rows differ.") from None
        except (TypeError, RuntimeError) as error:  # torch's, for some tensors
            raise BatchingError(f"Item {i} has no numpy form: {error}") from None
    return arrays


def _axis_first(arrays: list[np.ndarray], axis: int, ndim: int) -> list[np.ndarray]:
    """Views with the padded axis first. A bare `[]` takes on the others' shape."""
    order = (axis, *(other for other in range(ndim) if other != axis))
    model = next(i for i, array in enumerate(arrays) if array.ndim == ndim)
    empty = arrays[model].transpose(order)[:0]
    for i, array in enumerate(arrays):
        if array.ndim != ndim and array.shape != (0,):
            raise BatchingError(
                f"Item {i} has the shape {array.shape}, but item {model} has "
                f"{arrays[model].shape}. All items need the same number of axes."
            )
    return [a.transpose(order) if a.ndim == ndim else empty for a in arrays]


def _may_overflow(found: np.dtype, wanted: np.dtype) -> bool:
    narrower = not np.can_cast(found, wanted)
    return narrower and wanted.kind in "iu" and found.kind in "iuf"


def _fits(array: np.ndarray, dtype: np.dtype) -> bool:
    if not array.size or not _may_overflow(array.dtype, dtype):
        return True
    limits = np.iinfo(dtype)
    return limits.min <= array.min().item() and array.max().item() <= limits.max


def _check_range(
    items: Sequence[Any] | np.ndarray, dtype: np.dtype, noun: str = "A value of item"
) -> None:
    for i, item in enumerate(items):
        if not _fits(np.asarray(item), dtype):
            raise BatchingError(f"{noun} {i} does not fit {dtype}. Use a wider type.")
