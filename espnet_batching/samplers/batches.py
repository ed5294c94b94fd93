"""An epoch as ESPnet sees it: a sequence of tuples of keys, made as they are read."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, overload

import numpy as np

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.epochs import Epoch
from espnet_batching.shapes import ShapeTable

_FIRST_READ, _LARGEST_READ = 256, 16384


class Batch(tuple[str, ...]):
    """Keys that remember their place, so that `Batches` can be shuffled in place."""

    place: int


class Batches(Sequence[tuple[str, ...]]):
    """The batches of `epoch` at `places`, each sorted by its first stream.

    It supports what ESPnet's iterator factory does to a list: slicing, joining and
    shuffling. With `sort` of None, rows keep the epoch's order.
    """

    def __init__(
        self,
        table: ShapeTable,
        epoch: Epoch,
        sort: str | None,
        places: Array | None = None,
    ) -> None:
        self._table = table
        self._epoch = epoch
        self._sort = sort
        self._places = np.arange(len(epoch)) if places is None else places

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> tuple[str, ...]: ...
    @overload
    def __getitem__(self, index: slice) -> "Batches": ...
    def __getitem__(self, index: int | slice) -> "tuple[str, ...] | Batches":
        if isinstance(index, slice):
            return Batches(
                self._table, self._epoch, self._sort, self._places[index].copy()
            )
        batch = Batch(self._table.key_list(self.rows(index)))
        batch.place = self._places[index]
        return batch

    def __setitem__(self, index: int, batch: Batch) -> None:
        self._places[index] = batch.place

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        # Reading many batches at once is faster, but the first must come at once.
        mean_size, start, rows = (
            len(self._epoch.rows) // max(len(self._epoch), 1),
            0,
            _FIRST_READ,
        )
        while start < len(self):
            some = self._sorted(
                self._places[start : start + rows // max(mean_size, 1) + 1]
            )
            keys = tuple(self._table.key_list(some.rows))
            yield from (keys[a:b] for a, b in pairwise(some.offsets.tolist()))
            start, rows = start + len(some), min(4 * rows, _LARGEST_READ)

    def __add__(self, other: Sequence[tuple[str, ...]]) -> Sequence[tuple[str, ...]]:
        if not isinstance(other, Batches) or other._table is not self._table:
            return [*self, *other]
        a, b = self._sorted(self._places), other._sorted(other._places)
        return Batches(self._table, Epoch.joined([a, b]), None)

    def __radd__(self, other: Sequence[tuple[str, ...]]) -> Sequence[tuple[str, ...]]:
        return [*other, *self] if len(other) else self[:]

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, (Batches, list)) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} batches of {self._table.paths[0]}>"

    def rows(self, index: int) -> Array:
        """The table's rows for one batch, in the order of its keys."""
        return self._sorted(self._places[index][None]).rows

    def _sorted(self, places: Array) -> Epoch:
        some = self._epoch.take(places)
        if self._sort is None:
            return some
        lengths = self._table.lengths[0][some.rows].astype(np.int64)
        within = (
            lengths if self._sort == "ascending" else lengths.max(initial=0) - lengths
        )
        batch = np.repeat(np.arange(len(some)), some.sizes)
        return Epoch(
            some.rows[np.argsort(batch << 32 | within, kind="stable")], some.offsets
        )
