"""Views between Arrow and numpy.

pyarrow's own conversions import pandas where it is installed, which takes longer
than reading a million rows.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def numbers(array: pa.Array) -> Array:
    """The values of an Arrow array of signed integers."""
    width = array.type.byte_width
    return np.frombuffer(
        array.buffers()[1], f"i{width}", len(array), array.offset * width
    )


def strings(offsets: Array, data: Any) -> pa.Array:
    """The strings that `offsets` cut out of the UTF-8 bytes `data`."""
    kind = pa.string() if offsets.dtype == np.int32 else pa.large_string()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def string_parts(array: pa.Array) -> tuple[Array, Array]:
    """The offsets, from 0, and the bytes of an Arrow array of strings."""
    _, offset_buffer, data = array.buffers()
    dtype = np.int32 if array.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer, dtype)[array.offset :][: len(array) + 1]
    return offsets - offsets[0], np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]


def take(array: pa.Array, rows: Array) -> pa.Array:
    """The items of `array` at `rows`."""
    rows = np.ascontiguousarray(rows)
    kind = pa.from_numpy_dtype(rows.dtype)
    return array.take(
        pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(rows)])
    )


def substrings(data: Array, starts: Array, ends: Array) -> pa.Array:
    """The strings at rising, separate ranges of the UTF-8 bytes `data`."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, ends
    return take(strings(bounds, data), np.arange(1, len(bounds), 2, dtype=np.int32))
