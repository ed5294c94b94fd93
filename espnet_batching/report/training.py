"""A training's corpus and options, on which any batch type can be tried."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from espnet_batching.errors import BatchingError, did_you_mean
from espnet_batching.integration.calibration import FILE_NAME
from espnet_batching.integration.calibration.sampler import in_bytes
from espnet_batching.memory import store
from espnet_batching.memory.calibration import Calibration
from espnet_batching.memory.sizes import format_memory, parse_memory
from espnet_batching.options import at_least, convert
from espnet_batching.planning.arrays import Array
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.measures import measure
from espnet_batching.report import stock
from espnet_batching.report.checks import check_config
from espnet_batching.report.job import Job
from espnet_batching.report.scores import Score, score
from espnet_batching.report.streams import is_text
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.planned import PlannedSampler
from espnet_batching.samplers.pricing import price
from espnet_batching.samplers.request import Request
from espnet_batching.shapes import ShapeTable, read_shapes

Changes = Mapping[str, Any]

_TYPES = (*stock.BY_BINS, *stock.BY_SIZE, "budget", "bucket")
_UTTERANCES_PER_RANK = 32


class Training:
    """`notes` gathers what was assumed on the way. Costs are in bins, on one rank."""

    def __init__(self, job: Job) -> None:
        self.config = dict(job.config)
        if isinstance(lightning := job.config.get("lightning_conf"), dict):
            self.config["accum_grad"] = lightning.get("accumulate_grad_batches", 1)
        self.world_size = job.world_size
        self._config_file = job.config_file
        self.notes = list(job.streams.notes)
        self.batch_type = self._batch_type()
        found = Request.from_config(self.config, train=True)
        table = read_shapes(job.streams.files, found.utt2category_file)
        self.table = self._with_vocabulary(table, job.streams.vocabulary)
        if len(table) < self.world_size:
            raise BatchingError(
                f"{len(table):,} utterances cannot fill {self.world_size:,} ranks. "
                "Lower --world_size."
            )
        request = self.request({})
        self.lengths, self.cost = price(self.table, stretch=request.stretch)
        self.costliest = math.ceil(self.cost(self.lengths).max())
        for stream, factor in (request.stretch or {}).items():
            self.notes.append(
                f"Augmentation can make {stream} {factor:.3g} times as long; all "
                "figures are for that case."
            )
        self._fill_in_options()

    def request(self, changes: Changes) -> Request:
        """What ESPnet would ask of a sampler, with some options changed."""
        return Request.from_config(
            {**self.config, **changes},
            train=True,
            shape_files=self.table,
            world_size=self.world_size,
        )

    def plan(self, changes: Changes) -> PlannedSampler:
        """The `budget` or `bucket` sampler of this training."""
        batch_type = changes.get("batch_type", self.batch_type)
        request = self.request(changes)
        if batch_type == "budget" and "max_memory" in request.batch_conf:
            found = self._calibration
            return in_bytes(request, found.streams, found.cost, found.cap)
        sampler = BATCH_TYPES[batch_type].from_request(request)
        assert isinstance(sampler, PlannedSampler)
        return sampler

    def score_plan(self, sampler: PlannedSampler, options: dict[str, Any]) -> Score:
        """The figures are the sampler's own, which the training log shows too."""
        return score(
            sampler.name,
            options,
            sampler.figures(),
            table=self.table,
            lengths=sampler.lengths,
            cost=sampler.cost,
            epochs=sampler.epochs(1),
        )

    def score_stock(
        self, changes: Changes, lengths: Array, cost: Cost, rows: Array | None = None
    ) -> Score:
        """Score one of ESPnet's types, on all utterances or on `rows`, with no cap."""
        batch_type = changes.get("batch_type", self.batch_type)
        request, config = self.request(changes), {**self.config, **changes}
        table = self.table if rows is None else stock.only(self.table, rows)
        request = dataclasses.replace(request, shape_files=table)
        epochs, following = stock.stock_epochs(batch_type, table, request, config)
        taken = lengths if rows is None else lengths[:, rows]
        figures = measure(taken, cost, None, epochs, following)
        if rows is not None:
            epochs = [Epoch(rows[epoch.rows], epoch.offsets) for epoch in epochs]
        number = "batch_bins" if batch_type in stock.BY_BINS else "batch_size"
        return score(
            batch_type,
            {number: at_least(getattr(request, number), 1, number)},
            figures,
            table=self.table,
            lengths=lengths,
            cost=cost,
            epochs=epochs,
        )

    @cached_property
    def _calibration(self) -> Calibration:
        assert self._config_file is not None
        path = self._config_file.with_name(FILE_NAME)
        if not path.is_file():
            raise BatchingError(
                "batch_conf.max_memory has no plan until a training has measured the "
                f"model and written {FILE_NAME}. Name that experiment's config.yaml "
                "then, or give --batch_bins to see a budget in bins now."
            )
        found = store.parse(path.read_bytes(), path)[0]
        wanted = self.config["batch_conf"]["max_memory"]
        # A percentage is of the training's device, which this machine may lack.
        if "%" not in str(wanted) and parse_memory(wanted) != found.limit:
            raise BatchingError(
                f"max_memory is {wanted}, but {path} was measured for "
                f"{format_memory(found.limit)}. Start the training to measure again."
            )
        if bool(found.parts.get("DDP buckets")) != (self.world_size > 1):
            self.notes.append(
                f"{FILE_NAME} is from another number of GPUs. DDP takes memory of its "
                "own, so a training would measure again and its figures would differ."
            )
        return found

    def _batch_type(self) -> str:
        config = self.config
        iterator = config.get("iterator_type") or "sequence"
        if iterator != "sequence":
            raise BatchingError(
                f"iterator_type is {iterator!r}, which forms its own batches. Only "
                "those of iterator_type 'sequence' follow from the shape files."
            )
        # ESPnet's default is folded, but without a config there is none to follow.
        default = "folded" if self._config_file or "fold_length" in config else "numel"
        name = config.get("batch_type") or default
        if name == "stream":
            raise BatchingError("stream is an iterator_type, not a batch_type.")
        if name not in _TYPES:
            raise BatchingError(
                f"batch_type is {name!r}.{did_you_mean(name, _TYPES)} These can be "
                f"scored: {', '.join(_TYPES)}."
            )
        if self._config_file and not config.get("batch_type"):
            self.notes.append(
                "The config sets no batch_type; ESPnet's default is folded."
            )
        check_config({**config, "batch_type": name, "iterator_type": iterator})
        return str(name)

    def _with_vocabulary(
        self, table: ShapeTable, sizes: Mapping[str, int]
    ) -> ShapeTable:
        widths = table.widths.copy()
        for i, name in enumerate(table.streams):
            if widths[i].max() > 1 or not is_text(name):
                continue
            if name in sizes:
                widths[i] = sizes[name]
                note = f"is multiplied by the {sizes[name]:,} tokens of the token list"
            else:
                note = "has no vocabulary size, which recipes append: a token is 1 bin"
            self.notes.append(f"{table.paths[i]} {note}.")
        return dataclasses.replace(table, widths=widths)

    def _fill_in_options(self) -> None:
        """Supply what a recipe or the user would still add on the command line."""
        config = self.config
        if not config and self._config_file is None:
            mean = self.cost(self.lengths).mean()
            bins = max(_UTTERANCES_PER_RANK * mean, self.costliest) * self.world_size
            unit = 10 ** max(len(str(int(bins))) - 2, 0)
            config["batch_bins"] = max(math.ceil(bins / unit) * unit, 1)
            self.notes.append(
                f"This batch_bins holds about {_UTTERANCES_PER_RANK} average "
                "utterances on each GPU. Give yours with --batch_bins or --config."
            )
        own = {"max_memory", "max_seconds"} & set(config.get("batch_conf") or ())
        by_bins = self.batch_type in (*stock.BY_BINS, "budget")
        if by_bins and not own and config.get("batch_bins") is None:
            self.notes.append(
                "The config sets no batch_bins; this is ESPnet's default."
            )
        if self.batch_type != "folded":
            return
        if not config.get("fold_length"):
            config["fold_length"] = usual = stock.usual_fold_lengths(self.table)
            self.notes.append(
                f"fold_length is taken to be {usual}, as in ESPnet's recipes. If yours "
                "passes others, give them with --fold_length."
            )
        folds = convert(config["fold_length"], list[int], "fold_length")
        config["fold_length"] = [at_least(n, 1, "fold_length") for n in folds]
