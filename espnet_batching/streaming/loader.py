"""`DataLoader`: instances of tokens and a label become padded batches of ids."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from functools import reduce
from operator import iconcat
from threading import Event
from typing import Any

import numpy as np
import torch

from espnet_batching.collate.fields import column
from espnet_batching.collate.padding import lengths_of, longest_of, pad_flat
from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least
from espnet_batching.planning import plan_batches
from espnet_batching.planning.cost import Cost
from espnet_batching.streaming.stages import (
    chunked,
    mapped,
    prefetched,
    shuffled,
    until,
)
from espnet_batching.streaming.vocab import Vocab, as_tokens

DEFAULT_BUFFER_SIZE = 10_000
# Enough instances to hide a task's overhead, few enough to keep all threads busy.
_MAP_CHUNK_SIZE = 32
_HANDOVER_SIZE = 512

Batch = tuple[torch.Tensor, torch.Tensor]
# All the token ids of a batch, its lengths, its width and its labels.
_Encoded = tuple[np.ndarray, np.ndarray, int, np.ndarray]


class DataLoader:
    """Shuffle, map, batch, encode, pad and prefetch `{"tokens", "label"}` instances.

    Yields int32 tensors shaped (batch, length) and (batch, 1). Their order depends
    on the source, the seed and the epoch, and not on the number of threads.

    Args:
        instances: A list, or any source that can be iterated again.
        vocab: Has the spaces "tokens", with a padding id, and "label".
        batch_size: Instances a batch. With `batch_bins`, an upper limit or None.
        drop_last: Leave out a last batch that is short.
        shuffle: Draw the instances at random from a buffer.
        shuffle_buffer_size: By default all of a list, and 10,000 of other sources.
        reshuffle_each_iteration: Each pass is a new epoch, with a new order.
        num_parallel_calls: Threads for `map_fn`. None or -1: one for each core.
        prefetch_buffer_size: Batches, or groups of small ones, made ahead on a thread.
        padded_shapes: A fixed length, as `n` or `([n], [1])`. Longer is an error.
        map_fn: Turns each item of the source into an instance.
        batch_bins: Plan each buffer so that batch x length stays within this.
        seed: Picks the order.

    >>> data = [{"tokens": ["a", "b"], "label": "x"}, {"tokens": ["b"], "label": "y"}]
    >>> loader = DataLoader(data, Vocab.from_instances(data), 2, shuffle=False)
    >>> [(tokens.tolist(), label.tolist()) for tokens, label in loader]
    [([[3, 2], [2, 0]], [[0], [1]])]
    """

    def __init__(
        self,
        instances: Iterable[Any],
        vocab: Vocab,
        batch_size: int | None,
        drop_last: bool = False,
        shuffle: bool = True,
        shuffle_buffer_size: int | None = None,
        reshuffle_each_iteration: bool = True,
        num_parallel_calls: int | None = None,
        prefetch_buffer_size: int = 3,
        *,
        padded_shapes: Any = None,
        map_fn: Callable[[Any], Any] | None = None,
        batch_bins: int | None = None,
        seed: int = 0,
    ) -> None:
        if not hasattr(instances, "__iter__") and not hasattr(instances, "__getitem__"):
            raise BatchingError(f"instances must be iterable, not {instances!r:.80}.")
        if batch_size is None and batch_bins is None:
            raise BatchingError("batch_size is None. Set it, or set batch_bins.")
        if drop_last and batch_bins is not None:
            raise BatchingError(
                "drop_last has no meaning with batch_bins, whose batches differ in "
                "size. Remove one of them."
            )
        if vocab.pad_id() is None:
            raise BatchingError("The space 'tokens' has no padding id. Set its `pad`.")
        vocab.size("label")
        if shuffle_buffer_size is None:
            whole = len(instances) if isinstance(instances, Sequence) else 0
            shuffle_buffer_size = whole or DEFAULT_BUFFER_SIZE
        if num_parallel_calls in (None, -1):
            num_parallel_calls = _cores()
        self.instances, self.vocab, self.map_fn = instances, vocab, map_fn
        self.batch_size = _optional_count(batch_size, "batch_size")
        self.batch_bins = _optional_count(batch_bins, "batch_bins")
        self.drop_last, self.shuffle = drop_last, shuffle
        self.reshuffle_each_iteration = reshuffle_each_iteration
        self.buffer_size = at_least(shuffle_buffer_size, 1, "shuffle_buffer_size")
        self.threads = at_least(num_parallel_calls, 1, "num_parallel_calls")
        self.prefetch = at_least(prefetch_buffer_size, 0, "prefetch_buffer_size")
        self.pad_to = _fixed_length(padded_shapes)
        self.seed = at_least(seed, 0, "seed")
        self._filler = np.array(vocab.pad_id(), np.int32)
        self._epoch = 0
        self._used_up = False

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number, from 0. For resuming a run."""
        self._epoch = at_least(epoch, 0, "epoch")

    def __len__(self) -> int:
        if self.batch_bins or not self.batch_size:
            raise TypeError(
                "With batch_bins, the number of batches is not known ahead."
            )
        if not isinstance(self.instances, Sized):
            raise TypeError("The source has no length, so neither has the loader.")
        full, rest = divmod(len(self.instances), self.batch_size)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Generator[Batch, None, None]:
        if self._used_up:
            raise BatchingError(
                "instances is an iterator, which the first pass used up. Give a list, "
                "or an object whose __iter__ starts afresh."
            )
        self._used_up = isinstance(self.instances, Iterator)
        epoch = self._epoch if self.reshuffle_each_iteration else 0
        self._epoch += 1
        stop = Event()
        batches = self._batches(epoch, stop)
        group = self._batches_per_handover()
        return self._padded(prefetched(batches, self.prefetch, stop, group))

    def _padded(
        self, batches: Generator[_Encoded, None, None]
    ) -> Generator[Batch, None, None]:
        """On the caller's thread: numpy lets go of the GIL at each step of padding,
        and the threads would spend longer on passing it than on the work."""
        with closing(batches):
            for ids, lengths, width, labels in batches:
                tokens = pad_flat(ids, lengths, width, self._filler)
                yield torch.from_numpy(tokens), torch.from_numpy(labels[:, None])

    def _batches_per_handover(self) -> int:
        """A switch of threads costs more than a small batch, so those go in groups.

        Only instances that wait in memory anyway are taken early for this.
        """
        waiting = self.shuffle or isinstance(self.instances, list)
        if not waiting or self.map_fn is not None or self.batch_size is None:
            return 1
        return max(min(self.buffer_size // 8, _HANDOVER_SIZE) // self.batch_size, 1)

    def _batches(self, epoch: int, stop: Event) -> Generator[_Encoded, None, None]:
        order, plans = np.random.default_rng([self.seed, epoch]).spawn(2)
        items = self.instances
        if not isinstance(items, list):
            items = until(stop, items)
        if self.shuffle:
            items = shuffled(items, self.buffer_size, order)
        if self.map_fn is None:
            yield from self._group(items, plans)
            return
        size = min(_MAP_CHUNK_SIZE, self.batch_size or _MAP_CHUNK_SIZE)
        with closing(mapped(self.map_fn, items, self.threads, size)) as instances:
            yield from self._group(until(stop, instances), plans)

    def _group(
        self, items: Iterable[Any], rng: np.random.Generator
    ) -> Iterator[_Encoded]:
        if self.batch_bins:
            for buffer in chunked(items, self.buffer_size):
                yield from self._plan(buffer, self.batch_bins, int(rng.integers(2**32)))
        elif self.batch_size:
            for batch in chunked(items, self.batch_size):
                if len(batch) == self.batch_size or not self.drop_last:
                    yield self._encode(batch)

    def _plan(self, buffer: list[Any], cap: int, seed: int) -> Iterator[_Encoded]:
        texts = _texts(buffer)
        lengths = np.maximum(lengths_of(texts), self.pad_to or 1)
        if longest_of(lengths) > cap:
            raise BatchingError(
                f"An instance takes {longest_of(lengths):,} bins, over batch_bins "
                f"{cap:,}. Raise batch_bins, or shorten it: "
                f"{buffer[lengths.argmax()]!r:.200}"
            )
        epoch = plan_batches(
            lengths[None],
            Cost(linear=(1,)),
            cap,
            seed=seed,
            max_batch_size=self.batch_size,
            shuffle=self.shuffle,
        )
        for rows in np.split(epoch.rows, epoch.offsets[1:-1]):
            yield self._encode(list(map(buffer.__getitem__, rows.tolist())))

    def _encode(self, batch: list[Any]) -> _Encoded:
        texts = _texts(batch)
        lengths = lengths_of(texts)
        width = longest_of(lengths)
        if self.pad_to is not None and width > self.pad_to:
            raise BatchingError(
                f"An instance has {width:,} tokens, over the {self.pad_to:,} of "
                "padded_shapes. Raise that, or shorten it in map_fn: "
                f"{batch[lengths.argmax()]!r:.200}"
            )
        ids = self.vocab.encode_array(reduce(iconcat, texts, []))
        labels = self.vocab.encode_array(column(batch, "label"), "label")
        return ids, lengths, self.pad_to or width, labels


def _texts(instances: list[Any]) -> list[Any]:
    texts = column(instances, "tokens")
    if set(map(type, texts)) <= {list, tuple}:
        return texts
    return [list(as_tokens(text)) for text in texts]


def _optional_count(value: Any, where: str) -> int | None:
    return None if value is None else at_least(value, 1, where)


def _fixed_length(shapes: Any) -> int | None:
    match shapes:
        case [[None | -1], [] | [None | -1 | 1]]:
            return None
        case [[length], [] | [None | -1 | 1]]:
            return at_least(length, 1, "The length in padded_shapes")
        case None | int() | np.integer():
            return _optional_count(shapes, "padded_shapes")
    raise BatchingError(
        f"padded_shapes must be a length n, or the pair ([n], [1]), not {shapes!r}."
    )


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
