"""Finds what a model, an optimiser or a batch holds."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_LEAVES = frozenset((str, int, float, bool, type(None)))


def reachable(*roots: object) -> Iterator[Any]:
    """Each object once, through modules, optimisers and containers.

    Plain attributes count, not only registered parameters and buffers: models keep
    position tables, attention weights and step counters in them.
    """
    seen: dict[int, object] = {}
    stack = list(roots)
    while stack:
        item = stack.pop()
        if type(item) in _LEAVES or id(item) in seen:
            continue
        seen[id(item)] = item
        yield item
        if isinstance(item, torch.nn.Module | torch.optim.Optimizer):
            stack.append(vars(item))
        elif isinstance(item, Mapping):
            stack.extend(item.values())
        elif isinstance(item, list | tuple | set | deque):
            stack.extend(item)
        elif isinstance(item, torch.Tensor) and item.is_leaf:
            stack.append(item.grad)


def storages(*roots: object) -> list[torch.UntypedStorage]:
    """The memory of the dense tensors within `roots`; views share one entry."""
    found = [
        item.untyped_storage()
        for item in reachable(*roots)
        if isinstance(item, torch.Tensor) and item.layout == torch.strided
    ]
    return list({(s.device, s.data_ptr()): s for s in found if s.nbytes()}.values())


def bytes_on(device: torch.device, *roots: object) -> int:
    return sum(s.nbytes() for s in storages(*roots) if s.device == device)


def drop_graphs(model: torch.nn.Module) -> None:
    """Clear the attributes that hold results of a forward pass.

    If its backward pass never ran, each of them keeps all the activations alive.
    """
    for attributes in map(vars, model.modules()):
        for name, value in attributes.items():
            items = value if isinstance(value, list | tuple) else [value]
            if any(torch.is_tensor(item) and not item.is_leaf for item in items):
                attributes[name] = None
