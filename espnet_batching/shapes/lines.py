"""Read a `key value` file block by block, without a Python object per line."""

import gzip
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from espnet_batching.errors import BatchingError
from espnet_batching.shapes.arrow import Array, numbers, strings, take

T = TypeVar("T")

MAX_LINE_BYTES = 4096
MAX_LINES = 200_000_000
_BLOCK_CHARACTERS = 1 << 20
_THREADS = 2


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file. `lines` are their line numbers, from 1."""

    path: str
    keys: pa.Array
    values: pa.Array
    lines: Array

    def error(self, row: int, cause: str) -> BatchingError:
        key = self.keys[row].as_py()
        return BatchingError(
            f"{self.path}:{self.lines[row]}: utterance {key!r} {cause}"
        )


def read_blocks(
    path: str, example: str, parse: Callable[[Block], T]
) -> Iterator[tuple[Block, T]]:
    """Yield each block with `parse(block)`, in order.

    `example` is a valid line. If it is a key alone, lines need no value.
    """

    def work(data: bytes, ends: Array, first_line: int) -> list[tuple[Block, T]]:
        block = _split(path, example, data, ends, first_line)
        return [(block, parse(block))] if len(block.lines) else []

    # Arrow's kernels release the GIL. The pool is gone before a DataLoader forks.
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[list[tuple[Block, T]]]] = deque()
        for piece in _pieces(path):
            pending.append(pool.submit(work, *piece))
            if len(pending) > _THREADS:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _pieces(path: str) -> Iterator[tuple[bytes, Array, int]]:
    """Yield whole lines as bytes, the offset after each line, and the first's number."""
    line = 1
    opener = gzip.open if path.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.read(_BLOCK_CHARACTERS):
                data = _encode(path, text + file.readline(MAX_LINE_BYTES + 1), line)
                ends = (
                    np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
                )
                ends = np.append(ends, len(data))
                _check_limits(path, ends, line)
                yield data, ends, line
                line += len(ends)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise BatchingError(
            f"{path}: cannot be read: {cause}. Check the path, and that the stage "
            "which writes this file has run to its end."
        ) from None


def _encode(path: str, text: str, first_line: int) -> bytes:
    bad = text.find("\0")
    try:
        if bad < 0:
            return text.encode()
    except UnicodeEncodeError as error:
        bad = error.start
    line = first_line + text.count("\n", 0, bad)
    raise BatchingError(
        f"{path}:{line}: this is binary data or not UTF-8 text. Give a text file "
        "saved as UTF-8; if it is compressed with gzip, end its name in .gz."
    )


def _check_limits(path: str, ends: Array, first_line: int) -> None:
    too_long = np.flatnonzero(np.diff(ends, prepend=0) > MAX_LINE_BYTES)
    if len(too_long):
        raise BatchingError(
            f"{path}:{first_line + too_long[0]}: the line is longer than the limit of "
            f"{MAX_LINE_BYTES:,} bytes. Give one utterance a line."
        )
    if first_line + len(ends) > MAX_LINES + 1:
        raise BatchingError(
            f"{path}: has more than the limit of {MAX_LINES:,} lines. Split the data "
            "and train with multiple_iterator."
        )


def _split(path: str, example: str, data: bytes, ends: Array, first_line: int) -> Block:
    lines = pc.utf8_trim_whitespace(strings(np.append(0, ends).astype(np.int32), data))
    # The ASCII kernel is four times faster, but knows fewer of Python's white spaces.
    plain = data.isascii() and not any(byte in data for byte in b"\x1c\x1d\x1e\x1f")
    split = pc.ascii_split_whitespace if plain else pc.utf8_split_whitespace
    fields = split(lines, max_splits=1)
    rows = np.flatnonzero(numbers(pc.binary_length(lines)))
    starts = numbers(fields.offsets)
    alone = rows[np.diff(starts)[rows] < 2]
    if len(alone) and len(example.split()) > 1:
        raise BatchingError(
            f"{path}:{first_line + alone[0]}: {lines[alone[0]].as_py()!r} lacks a field. "
            f"A line is a key, white space and a value, such as {example!r}."
        )
    keys, values = (
        take(fields.values, i) for i in (starts[rows], starts[rows + 1] - 1)
    )
    return Block(path, keys, values, rows + first_line)
