"""`batch_type: bucket`: a fixed batch size within length buckets."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, convert, parse
from espnet_batching.planning.arrays import Array
from espnet_batching.planning.boundaries import bucket_of
from espnet_batching.planning.buckets import Bucketing, plan_buckets
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.epochs import Plan
from espnet_batching.samplers.cap import Cap, seconds_cap
from espnet_batching.samplers.conf import BucketConf
from espnet_batching.samplers.planned import PlannedSampler
from espnet_batching.samplers.pricing import length_only
from espnet_batching.samplers.request import Request
from espnet_batching.samplers.settings import Settings, arguments_for
from espnet_batching.shapes import ShapeTable
from espnet_batching.shapes.table import FilePath

logger = logging.getLogger(__name__)


class BucketBatchSampler(PlannedSampler):
    """Batches of `batch_size` utterances whose first streams are of similar length.

    A length equal to a boundary goes to the bucket above it. The other arguments
    are those of `BudgetBatchSampler`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "speech_shape")
    ...     _ = path.write_text("a 10\\nb 80\\nc 20\\nd 50\\n")
    ...     sampler = BucketBatchSampler(2, [path], boundaries=[50])
    >>> sorted(sampler.generate(seed=1))
    [('b', 'd'), ('c', 'a')]
    """

    name = "bucket"
    description = (
        "BucketBatchSampler makes mini-batches of batch_size within buckets of similar "
        "length, and mixes them anew in every epoch. --batch_conf sets the boundaries "
        "and a cap on size times length."
    )
    conf: BucketConf

    def __init__(
        self,
        batch_size: int,
        shape_files: Sequence[FilePath] | ShapeTable,
        *,
        boundaries: Sequence[int] | int | None = None,
        max_batch_combined_size: int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        sort_in_batch: Any = "descending",
        world_size: int = 1,
        rank: int = 0,
        min_batch_size: int = 1,
        max_batch_size: int | None = None,
        utt2category_file: Any = None,
        accum_grad: int = 1,
        stretch: dict[str, float] | None = None,
        **batch_conf: Any,
    ) -> None:
        batch_conf.update(
            boundaries=boundaries, max_batch_combined_size=max_batch_combined_size
        )
        conf = parse(BucketConf, batch_conf, "batch_conf")
        self.batch_size = at_least(batch_size, 1, "batch_size")
        self.drop_last: bool = convert(drop_last, bool, "drop_last")
        settings = Settings(
            shuffle, sort_in_batch, world_size, rank, min_batch_size, max_batch_size,
            utt2category_file, accum_grad, stretch,
        )  # fmt: skip
        super().__init__(shape_files, settings, conf)

    @classmethod
    def from_request(cls, request: Request) -> "BucketBatchSampler":
        return cls(
            request.batch_size,
            request.shape_files,
            drop_last=request.drop_last and request.train,
            **arguments_for(request, BucketConf),
        )

    def _make_cap(self) -> Cap | None:
        ranks = self._shared_by, self.settings.world_size
        if self.conf.max_seconds is not None:
            return seconds_cap(self.table, self.conf, *ranks)
        size = self.conf.max_batch_combined_size
        if size is None or size < 0:
            return None
        cost = length_only(self.table, 0)
        return Cap(
            "batch_conf.max_batch_combined_size", size, cost, "length units", *ranks
        )

    def _strata(self) -> Array | None:
        edges, category = self.conf.boundaries, self.table.category
        if not isinstance(edges, tuple):
            return category
        buckets = bucket_of(self.lengths[0], np.array(edges, np.int64))
        if category is not None:
            buckets += category.astype(np.int64) * (len(edges) + 1)
        return np.unique(buckets, return_inverse=True)[1]

    def _alike(self) -> Budget:
        return Budget(length_only(self.table, 0), float(self.lengths[0].max()) * 256)

    def _make_plan(
        self, lengths: Array, rows: Array, category: Array | None, multiple: int
    ) -> Plan:
        size = min(
            self.batch_size // self._shared_by, self._max_size or self.batch_size
        )
        if size < self._min_size:
            raise BatchingError(
                f"batch_size is {self.batch_size}, but min_batch_size"
                f" {self.settings.min_batch_size} on {self._shared_by} rank(s) needs"
                f" {self._min_size * self._shared_by}. Raise batch_size, or set"
                " batch_conf.per_gpu if it is meant for each rank."
            )
        capped = 0 if self._cap is None else self._cap.cost.streams()[0]
        bucketing = Bucketing(
            size,
            self.cap,
            capped,
            self.drop_last,
            self.settings.world_size,
            self._min_size,
        )
        plan, self.boundaries = plan_buckets(
            lengths,
            rows,
            bucketing,
            self.conf.boundaries,
            category=category,
            shuffle=self.settings.shuffle,
            max_repeat=self.conf.max_repeat,
            multiple=multiple,
        )
        mode, world_size = self.settings.mode, self.settings.world_size
        logger.info(
            f"[{mode}] batches of {size} per rank ({size * world_size} in all), in"
            f" buckets cut at {self.boundaries}"
        )
        if dropped := plan.skeleton.loads[plan.skeleton.batches == 0].sum():
            logger.warning(
                f"[{mode}] dropping each bucket's remainder leaves out {dropped:,}"
                " utterances an epoch"
            )
        return plan
