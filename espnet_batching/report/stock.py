"""The batches that ESPnet's own types give each rank, as rows of the shape table."""

import dataclasses
import gc
import tempfile
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least
from espnet_batching.planning.arrays import Array, ranges
from espnet_batching.planning.epochs import Epoch
from espnet_batching.report.streams import is_text
from espnet_batching.samplers.exact import LengthBatchSampler, NumElementsBatchSampler
from espnet_batching.samplers.request import Request
from espnet_batching.shapes import ShapeTable
from espnet_batching.shapes.arrow import take

BY_BINS = {
    "numel": NumElementsBatchSampler,
    "fast_numel": NumElementsBatchSampler,
    "length": LengthBatchSampler,
    "fast_length": LengthBatchSampler,
}
BY_SIZE = ("folded", "sorted", "unsorted")


def stock_epochs(
    batch_type: str, table: ShapeTable, request: Request, config: Mapping[str, Any]
) -> tuple[list[Epoch], list[Epoch] | None]:
    """One epoch for each rank, and the next one unless it holds the same batches."""
    ranks = request.world_size
    # On several ranks, ESPnet puts the world size in place of the user's minimum.
    least = ranks if ranks > 1 else request.min_batch_size
    request = dataclasses.replace(
        request,
        min_batch_size=at_least(least, 0, "min_batch_size"),
        max_batch_size=None,
        batch_conf={},
    )
    if batch_type in BY_BINS:
        whole = BY_BINS[batch_type].from_request(request).epoch()
    else:
        whole = _from_espnet(batch_type, table, request, config.get("fold_length", ()))
    if whole.sizes.min() < ranks:
        raise BatchingError(
            f"batch_type {batch_type} makes a batch of {whole.sizes.min()}, which "
            f"ESPnet cannot share among {ranks} ranks. Raise batch_size, or lower "
            "--world_size."
        )
    epochs = [_slice(whole, rank, ranks) for rank in range(ranks)]
    if config.get("shuffle_within_batch"):
        return _redealt(epochs, 1), _redealt(epochs, 2)
    return epochs, None


def only(table: ShapeTable, rows: Array) -> ShapeTable:
    """The table that stock batching would read from files with just these lines."""
    return dataclasses.replace(
        table,
        index=dataclasses.replace(table.index, array=take(table.keys, rows)),
        lengths=table.lengths[:, rows],
        category=None if table.category is None else table.category[rows],
    )


def usual_fold_lengths(table: ShapeTable) -> list[int]:
    """What the recipes pass unless told otherwise, for tokens, frames and samples."""
    samples_per_frame = 256 if is_text(table.streams[0]) else 100
    return [
        150 if is_text(name) else 800 if width > 1 else 800 * samples_per_frame
        for name, width in zip(table.streams, table.widths.max(axis=1), strict=True)
    ]


def pack(batches: Sequence[Sequence[Any]]) -> Epoch:
    """Batches of row numbers, which may be written as text."""
    rows = np.fromiter(map(int, chain.from_iterable(batches)), np.int32)
    return Epoch.from_sizes(rows, [len(batch) for batch in batches])


def _from_espnet(
    batch_type: str, table: ShapeTable, request: Request, fold_lengths: Sequence[int]
) -> Epoch:
    """Run ESPnet's sampler on copies of the files that have row numbers for keys."""
    from espnet2.samplers.build_batch_sampler import build_batch_sampler

    with tempfile.TemporaryDirectory() as folder:

        def write(name: str, values: Array) -> str:
            columns = pa.table({"row": np.arange(len(values)), "value": values})
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
            pyarrow.csv.write_csv(columns, Path(folder, name), options)
            return str(Path(folder, name))

        category = table.category
        # It makes millions of lists and no cycles: collecting would only take time.
        gc.disable()
        try:
            sampler = build_batch_sampler(
                type=batch_type,
                batch_size=at_least(request.batch_size, 1, "batch_size"),
                batch_bins=0,
                shape_files=[write(str(i), s) for i, s in enumerate(table.lengths)],
                sort_in_batch=request.sort_in_batch,
                sort_batch=request.sort_batch,
                drop_last=request.drop_last,
                min_batch_size=request.min_batch_size,
                fold_lengths=fold_lengths,
                utt2category_file=None if category is None else write("c", category),
            )
        except ValueError as error:
            raise BatchingError(f"batch_type {batch_type}: {error}") from None
        finally:
            gc.enable()
    return pack(list(sampler))


def _slice(epoch: Epoch, rank: int, ranks: int) -> Epoch:
    """`batch[rank::ranks]` of every batch."""
    sizes = (epoch.sizes - rank + ranks - 1) // ranks
    within = ranges(np.zeros_like(sizes), sizes) * ranks + rank
    return Epoch.from_sizes(
        epoch.rows[np.repeat(epoch.offsets[:-1], sizes) + within], sizes
    )


def _redealt(epochs: Sequence[Epoch], seed: int) -> list[Epoch]:
    """What `shuffle_within_batch` makes of each rank's batches."""
    from espnet2.iterators.sequence_iter_factory import SequenceIterFactory

    dealt = []
    for epoch in epochs:
        batches = [rows.tolist() for rows in np.split(epoch.rows, epoch.offsets[1:-1])]
        factory = SequenceIterFactory(
            [], batches, shuffle=True, shuffle_within_batch=True
        )
        dealt.append(factory.build_iter(seed).batch_sampler)
    # The trainer stops all ranks as soon as one runs out.
    steps = min(map(len, dealt))
    return [pack(batches[:steps]) for batches in dealt]
