"""The stages of a pipeline. Each takes an iterator, gives one, and holds few items."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from queue import SimpleQueue
from threading import Event, Thread, current_thread
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")

_THREAD_NAME = "espnet_batching"


def chunked(items: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(items)
    while chunk := list(islice(source, size)):
        yield chunk


def shuffled(items: Iterable[T], size: int, rng: np.random.Generator) -> Iterator[T]:
    """Hold `size` items; each new one takes the place of a random one, which leaves."""
    source = iter(items)
    buffer = list(islice(source, size))
    places = chain.from_iterable(
        iter(lambda: rng.integers(size, size=1024).tolist(), 0)
    )
    if len(buffer) == size:
        for item, place in zip(source, places, strict=False):
            yield buffer[place]
            buffer[place] = item
    yield from map(buffer.__getitem__, rng.permutation(len(buffer)).tolist())


def mapped(
    function: Callable[[T], U], items: Iterable[T], threads: int, chunk_size: int
) -> Generator[U, None, None]:
    """`map` on several threads, a chunk to a task, with the results in order."""
    if threads == 1:
        yield from (function(item) for item in items)
        return
    pool = ThreadPoolExecutor(threads, f"{_THREAD_NAME}.map")
    running: deque[Future[list[U]]] = deque()
    try:
        for chunk in chunked(items, chunk_size):
            running.append(pool.submit(lambda c: [function(item) for item in c], chunk))
            if len(running) > threads:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def until(stop: Event, items: Iterable[T]) -> Iterator[T]:
    """End early on request, so that leaving a loop need not wait for a full buffer."""
    for item in items:
        yield item
        if stop.is_set():
            raise CancelledError


def prefetched(
    items: Generator[T, None, None], size: int, stop: Event, group: int = 1
) -> Generator[T, None, None]:
    """Run `items` on a thread, at most `size` groups of `group` items ahead.

    Closing the result sets `stop`, and waits for the thread to end.
    """
    if not size:
        yield from items
        return
    # These two are written in C, and cost a fraction of `Queue` or of a future.
    ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
    room: SimpleQueue[None] = SimpleQueue()

    def produce() -> None:
        groups = chunked(items, group)
        try:
            with closing(items):
                while room.get() is None and not stop.is_set():
                    ready.put((next(groups), None))
        except BaseException as error:
            ready.put((None, error))

    for _ in range(size):
        room.put(None)
    # A daemon, or an iterator that is still referenced would block the program's exit.
    thread = Thread(target=produce, name=f"{_THREAD_NAME}.prefetch", daemon=True)
    thread.start()
    try:
        while True:
            made, error = ready.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.put(None)
            yield from made
    finally:
        stop.set()
        room.put(None)
        # The garbage collector may close an abandoned loop on one of our threads.
        if not current_thread().name.startswith(_THREAD_NAME):
            thread.join()
