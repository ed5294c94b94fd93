"""One shape file: a length and the other dimensions for each key."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from espnet_batching.shapes.arrow import Array, numbers, take
from espnet_batching.shapes.keys import KeyCollector, Keys
from espnet_batching.shapes.lines import Block, read_blocks

MAX_LENGTH = 2**31 - 1
_EXAMPLE = "utt1 1330,80"

Dims = tuple[int, ...]


@dataclass(frozen=True)
class Stream:
    """Row `i` has `lengths[i]` and `dims[codes[i]]`. `codes` is None if all are 0."""

    keys: Keys
    lengths: Array
    dims: list[Dims]
    codes: Array | None


def read_stream(path: str, like: Keys | None) -> Stream:
    """Read a shape file, sharing the keys of `like` if it lists the same ones."""
    collector = KeyCollector(path, like)
    lengths, codes = bytearray(), bytearray()
    known: dict[Dims, int] = {}
    for block, (block_lengths, dims, block_codes) in read_blocks(
        path, _EXAMPLE, _parse
    ):
        collector.add(block)
        code = np.array([known.setdefault(d, len(known)) for d in dims], np.int32)
        if len(known) > 1:
            codes += bytes(len(lengths) - len(codes)) + code[block_codes].tobytes()
        lengths += block_lengths.data
    return Stream(
        collector.finish(_EXAMPLE),
        np.frombuffer(lengths, np.int32),
        list(known),
        np.frombuffer(codes, np.int32) if codes else None,
    )


def _parse(block: Block) -> tuple[Array, list[Dims], Array]:
    try:
        return _parse_plain(block.values)
    except ValueError:
        # Finds the faulty line, or takes a rare spelling that Python's int() allows.
        shapes = [_parse_row(block, row) for row in range(len(block.values))]
        known: dict[Dims, int] = {}
        codes = np.array([known.setdefault(shape[1:], len(known)) for shape in shapes])
        return np.array([shape[0] for shape in shapes], np.int32), list(known), codes


def _parse_plain(values: pa.Array) -> tuple[Array, list[Dims], Array]:
    """Parse in Arrow, or raise ValueError."""
    codes = np.zeros(len(values), np.int32)
    first = "".join(values[0].as_py().partition(",")[1:])
    lengths = values
    if first and pc.all(pc.ends_with(values, first)).as_py():
        lengths = pc.binary_slice(values.view(pa.binary()), 0, -len(first.encode()))
        lengths = lengths.view(pa.string())
    if _are_digits(lengths):  # The usual case: all rows have the same dimensions.
        return numbers(lengths.cast(pa.int32())), [_shape(f"0{first}")[1:]], codes
    parts = pc.split_pattern(values, ",", max_splits=1)
    starts = numbers(parts.offsets)
    lengths, more = take(parts.values, starts[:-1]), np.diff(starts) > 1
    if not _are_digits(lengths):
        raise ValueError
    rest = take(parts.values, starts[:-1][more] + 1).dictionary_encode()
    dims = [_shape(f"0,{text}")[1:] for text in rest.dictionary.to_pylist()]
    codes[:] = len(dims)
    codes[more] = numbers(rest.indices)
    return numbers(lengths.cast(pa.int32())), dims + [()] * (not more.all()), codes


def _are_digits(values: pa.Array) -> bool:
    """Arrow's cast would also take signs and hexadecimal."""
    return bool(pc.all(pc.ascii_is_decimal(values)).as_py())


def _parse_row(block: Block, row: int) -> Dims:
    text = block.values[row].as_py()
    try:
        return _shape(text)
    except ValueError as error:
        header = (
            " If this line is a header, remove it." if block.lines[row] == 1 else ""
        )
        raise block.error(row, f"has the shape {text!r}: {error}{header}") from None


def _shape(text: str) -> Dims:
    try:
        shape = tuple(int(part) for part in text.split(","))
    except ValueError:
        raise ValueError(
            f"a shape is whole numbers joined by commas, as in {_EXAMPLE!r}, with the "
            "length in samples, frames or tokens."
        ) from None
    if min(shape) < 0:
        raise ValueError(
            "a length or dimension cannot be negative. Correct or remove it."
        )
    if max(shape[0], math.prod(shape[1:])) > MAX_LENGTH:
        raise ValueError(
            f"the limit is {MAX_LENGTH:,}, for the length and for the product of the "
            "other dimensions. Correct or remove it."
        )
    return shape
