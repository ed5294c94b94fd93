"""A file's keys in one Arrow array: their order, duplicates, and joins by key."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from espnet_batching.errors import BatchingError, first_few
from espnet_batching.shapes.arrow import Array, numbers, string_parts, strings, take
from espnet_batching.shapes.lines import Block, read_blocks

_CHUNK = 1 << 14
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Keys:
    """The keys of `path` in line order.

    `gaps` holds two rows: each row that follows blank lines, and its line number.
    """

    path: str
    array: pa.Array
    gaps: Array

    def __len__(self) -> int:
        return len(self.array)

    def line(self, row: int) -> int:
        rows, lines = self.gaps
        last = np.searchsorted(rows, row, "right") - 1
        return int(lines[last] + row - rows[last])

    def about(self, row: int) -> str:
        """How a message about this row begins."""
        return (
            f"{self.path}:{self.line(row)}: utterance {self.array[int(row)].as_py()!r}"
        )

    @cached_property
    def order(self) -> Array:
        """The rows in an order that depends on the set of keys alone.

        Sorting by a hash is ten times faster than sorting strings, and leaves no
        trace of speakers or corpora in the order.
        """
        row_mask = np.uint64((1 << len(self).bit_length()) - 1)
        packed = np.arange(len(self), dtype=np.uint64)
        for start in range(0, len(self), _CHUNK):
            packed[start : start + _CHUNK] |= (
                _hash(self.array[start : start + _CHUNK]) & ~row_mask
            )
        packed.sort()
        order = np.empty(len(self), np.int32)
        ties = []
        for start in range(0, len(self), _CHUNK):
            chunk = packed[start : start + _CHUNK + 1]
            order[start : start + _CHUNK + 1] = chunk & row_mask
            ties.append(start + np.flatnonzero(chunk[1:] ^ chunk[:-1] <= row_mask))
        tied = np.concatenate(ties)
        if len(tied):
            places = np.union1d(tied, tied + 1)
            order[places] = self._sort_distinct(order[places])
        return order

    def _sort_distinct(self, rows: Array) -> Array:
        keys = take(self.array, rows)
        if len(keys.unique()) < len(rows):
            rows = np.sort(rows)
            codes = numbers(take(self.array, rows).dictionary_encode().indices)
            again = np.flatnonzero(codes != np.arange(len(rows)))[0]
            raise BatchingError(
                f"{self.about(rows[again])} is a duplicate of line "
                f"{self.line(rows[codes[again]])}. Give each utterance one line."
            )
        return rows[numbers(pc.sort_indices(keys))]

    def rows_in(self, other: "Keys", *, allow_more: bool = False) -> Array | slice:
        """For each of these keys, its row in `other`."""
        order = self.order
        if other.array is self.array:
            return slice(None)
        other_order = other.order
        if len(self) == len(other):
            rows = np.empty_like(order)
            rows[order] = other_order
            if all(
                take(other.array, rows[i : i + _CHUNK]).equals(
                    self.array[i : i + _CHUNK]
                )
                for i in range(0, len(self), _CHUNK)
            ):
                return rows
        found = self._find_in(other)
        if allow_more and not found.null_count:
            return numbers(found)
        sides = [self._lacking(found, other)]
        if not allow_more:
            sides.append(other._lacking(other._find_in(self), self))
        raise BatchingError(
            f"{self.path} ({len(self):,} utterances) and {other.path} ({len(other):,}) "
            f"do not list the same keys. {''.join(sides)}Write both from the same data."
        )

    def _find_in(self, other: "Keys") -> pa.Array:
        return pc.index_in(self.array, value_set=other.array)

    def _lacking(self, found: pa.Array, other: "Keys") -> str:
        if not found.null_count:
            return ""
        rows = numbers(pc.indices_nonzero(found.is_null()))
        keys = first_few(take(self.array, rows[:5]).to_pylist(), len(rows))
        where = f"{self.path}:{self.line(rows[0])}"
        return f"{other.path} lacks {len(rows):,}: {keys} (the first is at {where}). "


class KeyCollector:
    """Gathers a file's keys. While they repeat the keys of `like`, it stores none."""

    def __init__(self, path: str, like: Keys | None) -> None:
        self._path = path
        self._like = like
        self._rows = 0
        # A bytearray grows in place, where joining arrays would need twice the memory.
        self._data = bytearray()
        self._sizes = bytearray(2)
        self._gaps: list[Array] = []
        self._skipped = 0

    def add(self, block: Block) -> None:
        count = len(block.lines)
        if block.lines[-1] != self._rows + count - 1 + self._skipped:
            rows = self._rows + np.arange(count)
            skipped = block.lines - rows
            jumps = np.flatnonzero(np.diff(skipped, prepend=self._skipped))
            self._gaps.append(np.stack([rows[jumps], block.lines[jumps]]))
            self._skipped = skipped[-1]
        if self._like is not None:
            expected = self._like.array.slice(self._rows, count)
            if not expected.equals(block.keys.cast(expected.type)):
                self._stop_sharing()
        if self._like is None:
            self._store(block.keys)
        self._rows += count

    def finish(self, example: str) -> Keys:
        if not self._rows:
            raise BatchingError(
                f"{self._path}:1: the file is empty. It needs a line such as"
                f" {example!r} for each utterance."
            )
        gaps = np.concatenate(self._gaps, axis=1)
        if self._like is not None and len(self._like) == self._rows:
            return Keys(self._path, self._like.array, gaps)
        self._stop_sharing()
        dtype = np.int32 if len(self._data) < 2**31 else np.int64
        offsets = np.frombuffer(self._sizes, np.uint16).astype(dtype)
        return Keys(
            self._path, strings(np.cumsum(offsets, out=offsets), self._data), gaps
        )

    def _stop_sharing(self) -> None:
        if self._like is not None and self._rows:
            self._store(self._like.array[: self._rows])
        self._like = None

    def _store(self, keys: pa.Array) -> None:
        offsets, data = string_parts(keys)
        self._data += data.data
        self._sizes += np.diff(offsets).astype(np.uint16).data


def read_keys(path: str) -> Keys:
    """The first field of each line, whether or not more follows."""
    collector = KeyCollector(path, None)
    for block, _ in read_blocks(path, "utt1", lambda block: None):
        collector.add(block)
    return collector.finish("utt1")


def _hash(keys: pa.Array) -> Array:
    """Mix each key's bytes, eight at a time, into 64 bits."""
    offsets, data = string_parts(keys)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    sizes = np.diff(offsets)
    hashes = sizes.astype(np.uint64)
    shortest, longest = sizes.min(), sizes.max()
    for at in range(0, longest, 8):
        rows = slice(None) if at < shortest else np.flatnonzero(sizes > at)
        if shortest == longest:
            word = words[at::longest][: len(keys)] << np.uint64(
                8 * max(at + 8 - longest, 0)
            )
        else:
            word = words[offsets[:-1][rows] + at]
            if at + 8 > shortest:
                word <<= (8 * np.maximum(at + 8 - sizes[rows], 0)).astype(np.uint64)
        word ^= hashes[rows]
        word ^= word >> np.uint64(32)
        word *= _MIX
        hashes[rows] = word
    return (hashes ^ hashes >> np.uint64(29)) * _MIX
