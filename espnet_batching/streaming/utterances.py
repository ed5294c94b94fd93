"""Epochs of budgeted batches from a dataset whose lengths are not known ahead."""

import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from threading import Event
from typing import TypeVar

import numpy as np

from espnet_batching.collate.common import Batch, Utterance
from espnet_batching.collate.ordering import Ordering
from espnet_batching.errors import BatchingError, first_few
from espnet_batching.ranks import Ranks
from espnet_batching.streaming.buffers import Batches, BufferPlanner, bins, stretch
from espnet_batching.streaming.reading import Reader
from espnet_batching.streaming.stages import prefetched, until

logger = logging.getLogger(__name__)

BATCHES_PER_BUFFER = 32
_PROBED_UTTERANCES = 32
# With this many buffers, two utterances meet again in at most 10% of the epochs.
_BUFFERS_THAT_MIX = 10

REPEATING = "Repeating %s, so that all ranks take equal steps."
_OVERSIZE = "Over the cap, and so alone in a batch: %s."

T = TypeVar("T")


@dataclass
class UtteranceStream:
    """One rank's pipeline: shuffle keys, load a buffer, plan it, collate its batches.

    All ranks must run their epochs together. They fill equally many buffers, and
    agree on the number of steps for each. `keys` is this rank's share; the shares
    may differ in size by one.
    """

    keys: Sequence[str]
    reader: Reader
    planner: BufferPlanner
    collate: Callable[[list[Utterance]], Batch]
    ordering: Ordering
    buffer_size: int | None = None
    shuffle: bool = True
    seed: int = 0
    accum_grad: int = 1
    world_size: int = 1
    rank: int = 0

    def __post_init__(self) -> None:
        counts = self._from_all_ranks(len(self.keys))
        size = self.buffer_size or min(self._from_all_ranks(self._fitting_size()))
        buffers = math.ceil(max(counts) / size)
        self._bounds = [max(counts) * i // buffers for i in range(buffers + 1)]
        self._fewest_in_last = min(counts) - self._bounds[-2]
        self.buffer_size = math.ceil(max(counts) / buffers)

    def epoch(
        self, epoch: int, shuffle: bool | None = None
    ) -> Generator[Batch, None, None]:
        """The same batches for the same epoch, whatever the number of workers."""
        shuffle = self.shuffle if shuffle is None else shuffle
        seed = [self.seed % 2**32, epoch % 2**32, self.rank] if shuffle else [self.rank]
        order, loading, planning = np.random.default_rng(seed).spawn(3)
        rows = order.permutation(len(self.keys)).tolist()
        keys = map(self.keys.__getitem__, rows)
        with self.reader.read(keys, loading) as utterances:
            stop = Event()
            plans = self._plans(until(stop, utterances), planning, shuffle)
            # Without workers, two threads would share the global random generators.
            ahead = 1 if self.reader.num_workers else 0
            with closing(prefetched(plans, ahead, stop)) as buffers:
                yield from self._steps(buffers, order)

    def _steps(
        self, buffers: Iterator[Batches], rng: np.random.Generator
    ) -> Iterator[Batch]:
        """On the caller's thread, to keep in turn with the trainer's collectives."""
        taken = 0
        for end, batches in zip(self._bounds[1:], buffers, strict=True):
            steps = max(self._from_all_ranks(len(batches)))
            whole_updates = steps + -(taken + steps) % self.accum_grad
            if end == self._bounds[-1] and whole_updates <= self._fewest_in_last:
                steps = whole_updates
            # In place, so that each batch is freed once it has been collated.
            batches[:], repeats = stretch(batches, steps)
            if self.shuffle and not taken:
                self._log_first(batches)
            taken += steps
            self._warn(REPEATING, repeats)
            self._warn(_OVERSIZE, self.planner.oversize_keys(batches))
            rng.shuffle(batches)  # type: ignore[arg-type]
            while batches:
                yield self.collate(self.ordering.sort(batches.pop()))

    def _plans(
        self, utterances: Iterator[Utterance], rng: np.random.Generator, shuffle: bool
    ) -> Generator[Batches, None, None]:
        vary = shuffle and len(self._bounds) <= _BUFFERS_THAT_MIX
        checked = map(self._check, utterances)
        for start, end in pairwise(self._bounds):
            seed = int(rng.integers(2**32))
            yield self.planner.plan(list(islice(checked, end - start)), seed, vary)

    def _check(self, utterance: Utterance) -> Utterance:
        name = self.ordering.leader(utterance)
        if not len(utterance[1][name]):
            raise BatchingError(
                f"{name!r} of utterance {utterance[0]!r} has the length 0 after "
                "preprocessing. Remove the utterance from the first shape file."
            )
        return utterance

    def _fitting_size(self) -> int:
        """Utterances for `BATCHES_PER_BUFFER` batches, judged by a few of them."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(self.keys))[:_PROBED_UTTERANCES].tolist()
        with self.reader.read(map(self.keys.__getitem__, rows), rng) as probed:
            mean = np.mean([bins(self._check(utterance)) for utterance in probed])
        size = min(self.planner.cap / mean, self.planner.max_batch_size or math.inf)
        return int(max(size, 1) * BATCHES_PER_BUFFER)

    def _log_first(self, batches: Batches) -> None:
        if batches and logger.isEnabledFor(logging.INFO):
            found = self.planner.figures(batches)
            logger.info(
                f"[train] stream: the first buffer has {found.utterances:,} utterances "
                f"in {found.steps:,} steps; fullest batch {found.peak:.1%} of the cap; "
                f"padding {found.padding:.1%}; useful {found.useful:.1%}"
            )

    def _warn(self, message: str, own_keys: list[str]) -> None:
        """ESPnet mutes the warnings of the other ranks, so the first speaks for all."""
        keys = list(chain.from_iterable(self._from_all_ranks(own_keys)))
        if keys and self.rank == 0:
            logger.warning(message, first_few(keys, most=len(keys)))

    def _from_all_ranks(self, value: T) -> list[T]:
        return Ranks(self.world_size > 1).gather(value)
