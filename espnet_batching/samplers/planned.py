"""What `budget` and `bucket` share: a table, a plan, and epochs dealt to ranks."""

import logging
import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
from espnet2.samplers.abs_sampler import AbsSampler

from espnet_batching.errors import BatchingError
from espnet_batching.planning.arrays import Array, permutation, random_bits
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.epochs import Epoch, Plan
from espnet_batching.planning.measures import Figures, measure
from espnet_batching.planning.skeleton import sample_ranks
from espnet_batching.planning.turns import Turns
from espnet_batching.samplers.batches import Batches
from espnet_batching.samplers.cap import Cap
from espnet_batching.samplers.conf import CommonConf
from espnet_batching.samplers.pricing import price
from espnet_batching.samplers.request import Request
from espnet_batching.samplers.selection import logged_keys, select_rows
from espnet_batching.samplers.settings import Settings, sizes_per_rank
from espnet_batching.samplers.weighting import weigh
from espnet_batching.shapes import ShapeTable, read_shapes
from espnet_batching.shapes.table import FilePath

logger = logging.getLogger(__name__)

_RANKS_MEASURED = 8


class PlannedSampler(AbsSampler):
    """A subclass says how a batch is capped and makes the plan."""

    name: ClassVar[str]
    description: ClassVar[str]
    deals_ranks: ClassVar[bool] = True

    def __init__(
        self,
        shape_files: Sequence[FilePath] | ShapeTable,
        settings: Settings,
        conf: CommonConf,
    ) -> None:
        started = time.perf_counter()
        if not settings.shuffle and (conf.weights or conf.max_repeat is not None):
            raise BatchingError(
                "weights and max_repeat are for training: batches that are not"
                " shuffled, as in validation, never change. Remove them there."
            )
        self.settings = settings
        self.conf = conf
        self._shared_by = 1 if conf.per_gpu else settings.world_size
        self._min_size, self._max_size = sizes_per_rank(
            settings.min_batch_size, settings.max_batch_size, self._shared_by
        )
        if isinstance(shape_files, ShapeTable):
            self.table = shape_files
        else:
            self.table = read_shapes(shape_files, settings.utt2category_file)
        self.lengths, self.cost = price(
            self.table, getattr(conf, "cost", None), settings.stretch
        )
        self._cap = self._make_cap()
        self.cap = None if self._cap is None else self._cap.per_rank
        self.cost = self.cost if self._cap is None else self._cap.cost
        rows = select_rows(
            self.table, self.lengths, conf, self._cap, self._min_size, settings.mode
        )
        lengths, category = self.lengths, self.table.category
        self._turns: Turns | None = None
        self._passes = 1
        if conf.weights is not None:
            self._turns = weigh(
                self.table, lengths, rows, self._strata(), self._alike(), conf.weights
            )
            self._passes = self._turns.passes
            lengths = self._turns.longest(lengths)
            category = None if category is None else category[self._turns.seated(0)]
            rows = permutation(lengths.shape[1], random_bits(0))
        multiple = settings.accum_grad // math.gcd(settings.accum_grad, self._passes)
        self._plan = self._make_plan(lengths, rows, category, multiple)
        self._seconds = time.perf_counter() - started
        self._log()

    @classmethod
    @abstractmethod
    def from_request(cls, request: Request) -> "PlannedSampler":
        """The sampler that a training's options describe."""

    @abstractmethod
    def _make_cap(self) -> Cap | None: ...

    @abstractmethod
    def _make_plan(
        self, lengths: Array, rows: Array, category: Array | None, multiple: int
    ) -> Plan: ...

    def _strata(self) -> Array | None:
        """Labels of utterances that must never stand in for each other."""
        return self.table.category

    def _alike(self) -> Budget:
        """Utterances that get the same batch size from this budget are alike."""
        assert self.cap is not None
        return Budget(self.cost, self.cap, self._min_size, self._max_size)

    def __len__(self) -> int:
        return len(self._plan) * self._passes

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(self.generate(0))

    def __repr__(self) -> str:
        cap = "" if self._cap is None else f", cap={self._cap}"
        return f"{type(self).__name__}(N-batch={len(self)}{cap}, {self.settings.mode})"

    def generate(self, seed: int) -> Batches:
        """This rank's batches for an epoch, as tuples of keys."""
        return Batches(self.table, self.epoch(seed), self.settings.sort_in_batch)

    def epoch(self, seed: int, rank: int | None = None) -> Epoch:
        """A rank's batches for an epoch, as rows of the table."""
        rank = self.settings.rank if rank is None else rank
        if self._turns is None:
            return self._plan.epoch(seed, rank)
        passes = []
        for turn in range(int(seed) * self._passes, (int(seed) + 1) * self._passes):
            seats = self._plan.epoch(turn, rank)
            passes.append(Epoch(self._turns.seated(turn)[seats.rows], seats.offsets))
        return Epoch.joined(passes)

    def epochs(self, seed: int) -> list[Epoch]:
        """`epoch` for every rank."""
        return [self.epoch(seed, rank) for rank in range(self.settings.world_size)]

    def rank_keys(self) -> set[str]:
        """Every key that this rank will ever be given."""
        return set(
            self.table.key_list(self._rows(self._plan.rank_rows(self.settings.rank)))
        )

    @cached_property
    def cells(self) -> Array:
        """For each row of the table, the cheapest cell it goes to; -1 if left out."""
        plan = self._plan
        cheapest = np.zeros(len(plan.pool_sizes), np.int64)
        np.maximum.at(cheapest, plan.skeleton.pool, plan.skeleton.cell)
        numbers = np.unique(cheapest, return_inverse=True)[1]
        pools = np.split(plan.members, np.cumsum(plan.pool_sizes)[:-1])
        cells = np.full(len(self.table), -1, np.int32)
        # Backwards, as the last pools may hold repeats of rows from earlier ones.
        for number, pool in zip(numbers[::-1], pools[::-1], strict=True):
            cells[self._rows(pool)] = number
        return cells

    def figures(self) -> Figures:
        """Measured on the epochs of seeds 1 and 2, and on at most 8 of the ranks."""
        return self._figures

    def summary(self) -> str:
        """The line that the training log shows."""
        figures = self.figures()
        sizes = "-".join(
            dict.fromkeys(f"{n:,}" for n in (figures.min_size, figures.max_size))
        )
        skeleton = self._plan.skeleton
        utterances = skeleton.loads[skeleton.batches > 0].sum() * self._passes
        if figures.peak is None:
            fullest = f"{figures.costliest:,.0f} bins"
        else:
            fullest = f"{figures.peak:.1%} of {self._cap}"
        return (
            f"[{self.settings.mode}] {self.name}: {utterances:,} utterances in"
            f" {len(self):,} steps of {sizes}; fullest batch {fullest}; padding"
            f" {figures.padding:.1%}; useful {figures.useful:.1%}; {figures.repeat:.1%}"
            f" of batch-mates repeat; planned in {self._seconds:.1f} s"
        )

    @cached_property
    def _figures(self) -> Figures:
        ranks = sample_ranks(self.settings.world_size, _RANKS_MEASURED)
        first = [self.epoch(1, rank) for rank in ranks]
        second = (
            [self.epoch(2, rank) for rank in ranks] if self.settings.shuffle else None
        )
        return measure(self.lengths, self.cost, self.cap, first, second)

    def _rows(self, planned: Array) -> Array:
        return planned if self._turns is None else self._turns.candidates(planned)

    def _log(self) -> None:
        mode, settings = self.settings.mode, self.settings
        if len(self._plan.repeated):
            logger.warning(
                f"[{mode}] {len(self._plan.repeated):,} utterances come twice, to fill"
                f" a step on {settings.world_size} ranks:"
                f" {logged_keys(self.table, self._rows(self._plan.repeated))}"
            )
        if len(self) % settings.accum_grad:
            logger.warning(
                f"[{mode}] {len(self):,} steps are no multiple of accum_grad"
                f" {settings.accum_grad}, and too few batches can be split to make"
                " them one"
            )
        if logger.isEnabledFor(logging.INFO):
            logger.info(self.summary())
