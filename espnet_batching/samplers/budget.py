"""`batch_type: budget`: full batches under a hard cap, new in every epoch."""

from collections.abc import Sequence
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, parse
from espnet_batching.planning.arrays import Array
from espnet_batching.planning.epochs import Plan
from espnet_batching.planning.planner import plan_budget
from espnet_batching.samplers.cap import Cap, seconds_cap
from espnet_batching.samplers.conf import BudgetConf
from espnet_batching.samplers.planned import PlannedSampler
from espnet_batching.samplers.request import Request
from espnet_batching.samplers.settings import Settings, arguments_for
from espnet_batching.shapes import ShapeTable
from espnet_batching.shapes.table import FilePath


class BudgetBatchSampler(PlannedSampler):
    """Batches that never cost more than `batch_bins`, padding and all streams counted.

    With `shuffle=False` the batches are the tightest and never change. `batch_bins`
    may be None beside `max_seconds`. `stretch` maps a stream to the factor by which
    augmentation may lengthen it. See docs/options.md for `batch_conf`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "speech_shape")
    ...     _ = path.write_text("a 100\\nb 110\\nc 120\\nd 900\\n")
    ...     sampler = BudgetBatchSampler(1000, [path])
    >>> list(sampler.generate(seed=1))
    [('c', 'b', 'a'), ('d',)]
    """

    name = "budget"
    description = (
        "BudgetBatchSampler makes nearly full mini-batches that never exceed"
        " batch_bins, counting the padding of every shape file, and mixes them anew in"
        " every epoch. It takes further options in --batch_conf."
    )

    def __init__(
        self,
        batch_bins: int | None,
        shape_files: Sequence[FilePath] | ShapeTable,
        *,
        shuffle: bool = True,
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
        conf = parse(BudgetConf, batch_conf, "batch_conf")
        if conf.max_memory is not None:
            raise BatchingError(
                "batch_conf.max_memory has to measure a model, which a sampler cannot"
                " see. Use it in an ESPnet2 training, or get a cost from"
                " espnet_batching.memory."
            )
        self.batch_bins = (
            0 if conf.max_seconds else at_least(batch_bins, 1, "batch_bins")
        )
        settings = Settings(
            shuffle, sort_in_batch, world_size, rank, min_batch_size, max_batch_size,
            utt2category_file, accum_grad, stretch,
        )  # fmt: skip
        super().__init__(shape_files, settings, conf)

    @classmethod
    def from_request(cls, request: Request) -> "BudgetBatchSampler":
        if request.drop_last:
            raise BatchingError(
                "drop_last_iter is true, but batch_type budget has no leftover batch to"
                " drop: every utterance comes once an epoch. Set drop_last_iter to"
                " false."
            )
        return cls(
            request.batch_bins,
            request.shape_files,
            **arguments_for(request, BudgetConf),
        )

    def _make_cap(self) -> Cap:
        ranks = self._shared_by, self.settings.world_size
        if self.conf.max_seconds is not None:
            return seconds_cap(self.table, self.conf, *ranks)
        return Cap("batch_bins", self.batch_bins, self.cost, "bins", *ranks)

    def _make_plan(
        self, lengths: Array, rows: Array, category: Array | None, multiple: int
    ) -> Plan:
        return plan_budget(
            lengths,
            rows,
            self._alike(),
            category=category,
            shuffle=self.settings.shuffle,
            max_repeat=self.conf.max_repeat,
            world_size=self.settings.world_size,
            multiple=multiple,
        )
