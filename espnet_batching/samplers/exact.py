"""`fast_numel` and `fast_length`: exactly ESPnet's batches, from the shape table."""

import logging
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from espnet2.samplers.abs_sampler import AbsSampler

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, convert
from espnet_batching.planning.arrays import stable_order
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.exact import stock_sizes
from espnet_batching.samplers.batches import Batches
from espnet_batching.samplers.request import Request
from espnet_batching.shapes import ShapeTable, read_shapes
from espnet_batching.shapes.table import FilePath

logger = logging.getLogger(__name__)

_Direction = Literal["ascending", "descending"]


class ExactSampler(AbsSampler):
    """Sorts by the first stream, with ties in line order, and cuts as ESPnet does."""

    name: ClassVar[str]
    description: ClassVar[str]
    counts_dims: ClassVar[bool]
    deals_ranks: ClassVar[bool] = False

    def __init__(
        self,
        batch_bins: int,
        shape_files: Sequence[FilePath] | ShapeTable,
        min_batch_size: int = 1,
        sort_in_batch: str = "descending",
        sort_batch: str = "ascending",
        drop_last: bool = False,
        padding: bool = True,
    ) -> None:
        self.batch_bins = at_least(batch_bins, 1, "batch_bins")
        self.shape_files = shape_files
        self.sort_in_batch = convert(sort_in_batch, _Direction, "sort_in_batch")
        self.sort_batch = convert(sort_batch, _Direction, "sort_batch")
        self.drop_last = convert(drop_last, bool, "drop_last")
        padding = convert(padding, bool, "padding")
        if not isinstance(shape_files, ShapeTable):
            shape_files = read_shapes(
                shape_files, fixed_dims=self.counts_dims and padding
            )
        self.table = table = shape_files
        order = stable_order(table.lengths[0])
        costs = np.zeros(len(table), np.int64)
        for i, lengths in enumerate(table.lengths):
            # Any cost over the budget ends a batch, so clipping prevents overflow.
            bins = lengths * (
                table.row_widths(i) if self.counts_dims else np.ones(1, np.int64)
            )
            costs += np.minimum(bins, self.batch_bins + 1, out=bins)
        del bins
        if not padding and costs.sum(dtype=float) > 2**62:
            raise BatchingError(
                f"{table.paths[0]}: the utterances hold more than the limit of"
                f" {2**62:,} bins in all. Check the shapes."
            )
        costs = costs[order]
        least = convert(min_batch_size, int, "min_batch_size")
        sizes = stock_sizes(
            costs,
            self.batch_bins,
            padding=padding,
            min_size=least,
            drop_last=self.drop_last,
        )
        del costs
        rows = order[: sizes.sum()]
        if self.sort_in_batch == "descending":
            # numpy would copy a reversed view anew for each batch that is read.
            rows, sizes = rows[::-1].copy(), sizes[::-1]
        self._epoch = Epoch.from_sizes(rows, sizes)
        if self.sort_batch != self.sort_in_batch:
            self._epoch = self._epoch.take(np.arange(len(sizes))[::-1])

    @classmethod
    def from_request(cls, request: Request) -> Self:
        given = {
            "batch_conf": request.batch_conf,
            "max_batch_size": request.max_batch_size,
        }
        if not request.train:  # Training may use a type that honours those two.
            given = {"valid_batch_conf": request.valid_batch_conf}
        for option, value in given.items():
            if value:
                raise BatchingError(
                    f"{option} is {value!r}, but {cls.name} reproduces ESPnet's"
                    " batches, which know no such option. Remove it, or use batch_type"
                    " budget."
                )
        if request.utt2category_file is not None:
            logger.warning(
                f"{cls.name} reproduces ESPnet's batches, which mix the categories of "
                f"{request.utt2category_file}. batch_type budget keeps them apart."
            )
        return cls(
            request.batch_bins,
            request.shape_files,
            request.min_batch_size,
            request.sort_in_batch,
            request.sort_batch,
            request.drop_last,
            request.padding,
        )

    def __len__(self) -> int:
        return len(self._epoch)

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(self.generate(0))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(N-batch={len(self)}, batch_bins={self.batch_bins}, "
            f"sort_in_batch={self.sort_in_batch}, sort_batch={self.sort_batch})"
        )

    def generate(self, seed: int) -> Batches:
        """The same batches for every seed: ESPnet's iterator factory shuffles them."""
        return Batches(self.table, self._epoch, None)

    def epoch(self, seed: int = 0) -> Epoch:
        """The batches as rows of the table."""
        return self._epoch


class NumElementsBatchSampler(ExactSampler):
    """The batches of ESPnet's `NumElementsBatchSampler`."""

    name = "fast_numel"
    description = "Exactly the mini-batches of 'numel', built in less time and memory."
    counts_dims = True


class LengthBatchSampler(ExactSampler):
    """The batches of ESPnet's `LengthBatchSampler`."""

    name = "fast_length"
    description = "Exactly the mini-batches of 'length', built in less time and memory."
    counts_dims = False
