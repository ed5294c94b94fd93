"""Join any number of shape files by key."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from espnet_batching.errors import BatchingError
from espnet_batching.shapes.arrow import Array, take
from espnet_batching.shapes.keys import Keys
from espnet_batching.shapes.labels import read_labels
from espnet_batching.shapes.stream import Stream, read_stream

MAX_STREAMS = 32

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class ShapeTable:
    """One row per utterance, in the line order of the first file.

    `lengths` is `(streams, rows)`. `widths` is `(streams, categories)`: the product
    of the other dimensions. `category` is None where there is only one.
    """

    index: Keys
    paths: tuple[str, ...]
    lengths: Array
    widths: Array
    category: Array | None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def keys(self) -> pa.Array:
        return self.index.array

    @property
    def streams(self) -> tuple[str, ...]:
        return tuple(map(stream_name, self.paths))

    def key_list(self, rows: Array | Sequence[int]) -> list[str]:
        keys: list[str] = take(self.keys, np.asarray(rows, np.int32)).to_pylist()
        return keys

    def where(self, row: int) -> str:
        """The file and line of a row."""
        return f"{self.paths[0]}:{self.index.line(row)}"

    def row_widths(self, stream: int) -> Array:
        """A stream's width in each row, or one value if it is the same in all."""
        widths: Array = self.widths[stream]
        return widths[:1] if np.ptp(widths) == 0 else widths[self.category]


def stream_name(path: FilePath) -> str:
    """What options call the stream of a shape file.

    >>> stream_name("train/text_shape.bpe"), stream_name("splits4/speech_shape/split.3")
    ('text', 'speech')
    """
    file = Path(path)
    name = file.parent.name if re.fullmatch(r"split\.\d+", file.name) else file.name
    return re.sub(r"(_shape)?(\..*)?$", "", name, count=1) or name


def read_shapes(
    paths: Sequence[FilePath],
    utt2category_file: FilePath | None = None,
    *,
    fixed_dims: bool = True,
) -> ShapeTable:
    """Read and check shape files.

    Dimensions after the first may differ only between categories. Without
    `fixed_dims` they may differ freely, and each combination is a category.
    """
    if isinstance(paths, (str, os.PathLike)) or not 0 < len(paths) <= MAX_STREAMS:
        raise BatchingError(
            f"shape_files must be a list of 1 to {MAX_STREAMS} files, not {paths!r}."
        )
    names = tuple(str(path) for path in paths)
    stream = read_stream(names[0], None)
    index, category = stream.keys, None
    if utt2category_file is not None:
        labels = read_labels(os.fspath(utt2category_file), index)
        present = np.bincount(labels.codes) > 0
        if present.sum() > 1:
            category = (np.cumsum(present, dtype=np.int32) - 1)[labels.codes]
    lengths = np.empty((len(names), len(index)), np.int32)
    columns = []
    for i, name in enumerate(names):
        stream = read_stream(name, index) if i else stream
        rows = index.rows_in(stream.keys)
        lengths[i] = stream.lengths[rows]
        codes = None if stream.codes is None else stream.codes[rows]
        if codes is not None and fixed_dims:
            _check_dims(stream, np.arange(len(index))[rows], codes, category)
        elif codes is not None:
            pairs = codes.astype(np.int64) << 32 | (0 if category is None else category)
            category = np.unique(pairs, return_inverse=True)[1]
        columns.append((np.array([math.prod(d) for d in stream.dims]), codes))
        del stream
    firsts = _first_rows(category)
    widths = np.array(
        [w[firsts * 0 if codes is None else codes[firsts]] for w, codes in columns]
    )
    pa.default_memory_pool().release_unused()
    return ShapeTable(index, names, lengths, widths, category)


def _first_rows(category: Array | None) -> Array:
    if category is None:
        return np.zeros(1, int)
    firsts = np.full(category.max() + 1, len(category))
    np.minimum.at(firsts, category, np.arange(len(category)))
    return firsts


def _check_dims(
    stream: Stream, rows: Array, codes: Array, category: Array | None
) -> None:
    model = _first_rows(category)[
        np.zeros_like(codes) if category is None else category
    ]
    changed = np.flatnonzero(codes != codes[model])
    if len(changed):
        row, first = changed[0], model[changed[0]]
        raise BatchingError(
            f"{stream.keys.about(rows[row])} has the feature dimensions"
            f" {list(stream.dims[codes[row]])}, but line"
            f" {stream.keys.line(rows[first])} has {list(stream.dims[codes[first]])}."
            " Only the length may change, as a batch is one tensor. Put such"
            " utterances in different categories with utt2category."
        )
