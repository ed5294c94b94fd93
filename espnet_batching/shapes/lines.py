"""Read a `key value` file block by block, without a Python object per line."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from espnet_batching.errors import BatchingError
from espnet_batching.shapes.arrow import Array, substrings

T = TypeVar("T")

MAX_LINE_BYTES = 4096
MAX_LINES = 200_000_000
_BLOCK_CHARACTERS = 1 << 20
_THREADS = 2
# White space is what ESPnet's reader splits at: that of Python's str.split().
_IS_SPACE = np.array([chr(byte).isspace() for byte in range(ord(" ") + 1)])
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")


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

    def work(data: Array, first_line: int) -> list[tuple[Block, T]]:
        block = _split(path, example, data, first_line)
        return [(block, parse(block))] if len(block.lines) else []

    # numpy and Arrow release the GIL. The threads are gone before a DataLoader forks.
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[list[tuple[Block, T]]]] = deque()
        for piece in _pieces(path):
            pending.append(pool.submit(work, *piece))
            if len(pending) > _THREADS:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _pieces(path: str) -> Iterator[tuple[Array, int]]:
    """Yield the bytes of whole lines, and the number of the first."""
    line = 1
    opener = gzip.open if path.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.read(_BLOCK_CHARACTERS):
                rest = file.readline(MAX_LINE_BYTES + 1).removesuffix("\n")
                data = np.frombuffer(_encode(path, f"{text}{rest}\n", line), np.uint8)
                yield data, line
                line += int(np.count_nonzero(data == ord("\n")))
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
            return (text if text.isascii() else _WIDE_SPACE.sub(" ", text)).encode()
    except UnicodeEncodeError as error:
        bad = error.start
    line = first_line + text.count("\n", 0, bad)
    raise BatchingError(
        f"{path}:{line}: this is binary data or not UTF-8 text. Give a text file "
        "saved as UTF-8; if it is compressed with gzip, end its name in .gz."
    )


def _split(path: str, example: str, data: Array, first_line: int) -> Block:
    """A line's key is its first word, and its value runs from there to its last."""
    ends = np.flatnonzero(data <= ord(" ")).astype(np.int32)
    marks = data.take(ends)
    if not (is_space := _IS_SPACE.take(marks)).all():
        ends, marks = ends[is_space], marks[is_space]
    # Word i runs from starts[i] to ends[i], and line j ends with word lasts[j].
    starts = np.concatenate([np.zeros(1, np.int32), ends[:-1] + 1])
    lasts = np.flatnonzero(marks == ord("\n"))
    _check_size(path, np.diff(ends.take(lasts), prepend=-1), first_line)
    lines = np.arange(first_line, first_line + len(lasts))
    if not (is_word := ends > starts).all():
        starts, ends = starts[is_word], ends[is_word]
        lasts = np.cumsum(is_word)[lasts] - 1
        has_words = np.diff(lasts, prepend=-1) > 0
        lines, lasts = lines[has_words], lasts[has_words]
    if len(lines) and lines[-1] > MAX_LINES:
        raise BatchingError(
            f"{path}: has more than the limit of {MAX_LINES:,} lines. Split the data "
            "and train with multiple_iterator."
        )
    firsts = np.append(0, lasts + 1)[:-1]
    keys = substrings(data, starts.take(firsts), ends.take(firsts))
    if " " not in example:
        return Block(path, keys, keys, lines)
    if len(alone := np.flatnonzero(firsts == lasts)):
        raise BatchingError(
            f"{path}:{lines[alone[0]]}: {keys[alone[0]].as_py()!r} lacks a field. A "
            f"line is a key, white space and a value, such as {example!r}."
        )
    values = substrings(data, starts.take(firsts + 1), ends.take(lasts))
    return Block(path, keys, values, lines)


def _check_size(path: str, line_bytes: Array, first_line: int) -> None:
    too_long = np.flatnonzero(line_bytes > MAX_LINE_BYTES)
    if len(too_long):
        raise BatchingError(
            f"{path}:{first_line + too_long[0]}: the line is longer than the limit of "
            f"{MAX_LINE_BYTES:,} bytes. Give one utterance a line."
        )
