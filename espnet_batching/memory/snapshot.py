"""Puts a model, its optimisers and every random generator back as they were."""

import io
import random
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from espnet_batching.memory.contents import reachable, storages

_CHUNK = 1 << 18


@contextmanager
def preserved(device: torch.device, *roots: object) -> Iterator[None]:
    """Undo, on leaving, whatever happened to `roots` and to the global generators."""
    generators: list[object] = [random, np.random, torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with ExitStack() as stack:
        for item in reachable(*roots, *generators):
            if undo := _undoing(item):
                stack.callback(undo)
        stack.enter_context(_values_kept(device, storages(*roots)))
        yield


def seed_all(device: torch.device, seed: int) -> None:
    """Seed just the generators that `preserved` restores."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _undoing(item: Any) -> Callable[[], object] | None:
    if isinstance(item, dict):
        return partial(_refill, item, item.update, list(item.items()))
    if isinstance(item, set):
        return partial(_refill, item, item.update, list(item))
    if isinstance(item, list | deque):
        return partial(_refill, item, item.extend, list(item))
    if isinstance(item, torch.Tensor) and item.is_leaf:
        return partial(_reattach, item, item.data, item.grad, item.requires_grad)
    if item is random or isinstance(item, random.Random):
        return partial(item.setstate, item.getstate())
    if item is np.random or isinstance(item, torch.Generator | np.random.RandomState):
        state: Any = item.get_state()
        return partial(item.set_state, state)
    if isinstance(item, np.random.Generator):
        return partial(setattr, item.bit_generator, "state", item.bit_generator.state)
    return None


def _refill(container: Any, fill: Callable[[Any], None], items: list[Any]) -> None:
    container.clear()
    fill(items)


def _reattach(tensor: torch.Tensor, data: Any, grad: Any, requires_grad: bool) -> None:
    tensor.data, tensor.grad, tensor.requires_grad = data, grad, requires_grad


@contextmanager
def _values_kept(
    device: torch.device, kept: list[torch.UntypedStorage]
) -> Iterator[None]:
    """Park the bytes outside the memory that is being measured."""
    chunks = [
        chunk
        for storage in kept
        for chunk in torch.empty(0, dtype=torch.uint8, device=storage.device)
        .set_(storage)
        .split(_CHUNK)
    ]
    with tempfile.TemporaryFile() if device.type == "cpu" else io.BytesIO() as file:
        for chunk in chunks:
            # Without the copy, numpy() would forbid resizing the storage ever after.
            file.write(chunk.to("cpu", copy=True).numpy().data)
        try:
            yield
        finally:
            file.seek(0)
            for chunk in chunks:
                values = bytearray(file.read(len(chunk)))
                chunk.copy_(torch.frombuffer(values, dtype=torch.uint8))
